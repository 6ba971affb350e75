"""The two ways in which a learner fails."""


class Unsuitable(ValueError):
    """A learner or a loss cannot serve this problem."""


class Diverged(ValueError):
    """A learner's predictions are missing or absurdly large."""
