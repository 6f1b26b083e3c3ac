"""The error that the command line shows as one line, without a traceback."""


class InputError(ValueError):
    """Something the user can put right. The message names the file, the place and the cause."""


def require_positive(**options: float | None) -> None:
    """Refuse the first option that is given, and is not a finite number above 0."""
    for name, value in options.items():
        if value is not None and not 0 < value < float("inf"):
            raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}")


def require_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {seed}")
