"""The error that `read_table` passes on as it is."""


class Unclear(ValueError):
    """A file is ambiguous or malformed, and the message says what to do."""
