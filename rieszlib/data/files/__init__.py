"""Reading a user's file as a table. Libraries decode the formats, and what is ambiguous is an error."""

from rieszlib.data.files.reading import read_table

__all__ = ["read_table"]
