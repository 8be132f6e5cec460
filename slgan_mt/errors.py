"""The exceptions that users are meant to see."""


class InputError(ValueError):
    """A file or setting cannot be used. The message names the cause, and is shown without a traceback."""


class RankLostError(InputError):
    """Another rank of the run has failed."""
