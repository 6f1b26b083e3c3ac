"""The error that the command line shows as one line, without a traceback."""


class InputError(ValueError):
    """Something the user can put right. The message names the file, the place and the cause."""
