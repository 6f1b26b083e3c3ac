"""How a column or a FASTA title says that a molecule is not circular."""

import re
from functools import lru_cache

from ..errors import InputError
from .cells import BLANK

# Columns that answer yes or no, and the answer that means a circle.
_QUESTIONS = dict.fromkeys(
    ("circular", "iscircular", "suggestcircular", "circularized", "circularised", "circularity", "circ", "iscircle"),
    True,
)
_QUESTIONS |= dict.fromkeys(("cyclic", "iscyclic", "iscyclicpath", "iscycle", "ctc", "closed", "isclosed"), True)
_QUESTIONS |= dict.fromkeys(("linear", "islinear"), False)
_DESCRIBES = re.compile("topolog|status|type|class|shape|form$|structure")

_CIRCULAR = re.compile(r"(circular|cyclic)([ _][a-z]+)?|circle|cycle", re.I)
_LINEAR = re.compile(r"(linear|([a-z]+[ _])?(non|not|a)[\W_]?(cyclic|circular))([ _(][^/.]*)?", re.I)
_ANSWERS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True)
_ANSWERS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False)


def answer(value: str) -> bool | None:
    return _ANSWERS.get(value.strip().lower())


@lru_cache(maxsize=1024)
def is_circular(key: str, value: str) -> bool | None:
    """What a value says under the column whose `column_key` is `key`; None if it says nothing of the topology."""
    if key in _QUESTIONS and (given := answer(value)) is not None:
        return given == _QUESTIONS[key]
    return False if _LINEAR.fullmatch(value) else True if _CIRCULAR.fullmatch(value) else None


@lru_cache(maxsize=1024)
def may_name_topology(key: str) -> bool:
    return key in _QUESTIONS or bool(_DESCRIBES.search(key))


def tells_topology(key: str, values: list[str]) -> bool:
    """Whether to look in a column that begins with these values, none of them blank."""
    understood = sum(is_circular(key, value[:100]) is not None for value in values)
    if key in ("circ", "closed"):  # these may also hold a circle's number or a date
        return understood == len(values)
    return 2 * understood > len(values) or may_name_topology(key)


def linear_mark(name: str, key: str, value: str) -> str | None:
    """Words for the list of skipped records, if this value under this column means that it is no circle."""
    circular = is_circular(key, value[:100])
    if circular is None and key in _QUESTIONS and value not in BLANK:
        raise InputError(f"{value[:30]!r} under {name!r} is neither true nor false")
    return f"{name} is {value}" if circular is False else None
