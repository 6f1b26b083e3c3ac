"""How an option is defined. Its flag, help, keyword, checks and place in a run's record all follow from one field."""

import math
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from numbers import Real
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, NamedTuple, Self, Union, dataclass_transform, get_args, get_origin

from .errors import InputError

REQUIRED = MISSING


class Range(NamedTuple):
    text: str
    holds: Callable[[float], bool]


POSITIVE = Range("above 0", lambda value: value > 0)
SEED = Range(f"from 0 to {2**32 - 1}", lambda value: 0 <= value < 2**32)


def at_least(minimum: int) -> Range:
    return Range(f"at least {minimum}", lambda value: value >= minimum)


def option(default: Any, help: str, **details: Any) -> Any:
    """A field of an `Options` class. Its annotation gives its type, and a `Literal` its choices.

    Args:
        details: `valid`, the `Range` of a number; `setting`, if it affects a trained model, and so belongs in the card
            and must match on resuming; `is_input`, if it names files that no output may replace; `otherwise`, what a
            default of None stands for; `flags`, if it is not `--its-name`; `positional`, if Python takes it without
            its name. Any others are for argparse.
    """
    return field(default=default, metadata={"help": help, **details})


def inherited(parent: Any, name: str, default: Any, **details: Any) -> Any:
    """A parent class's option, with another default."""
    return field(default=default, metadata={**parent.__dataclass_fields__[name].metadata, **details})


def options_of(kind: Any) -> list[Field]:
    return sorted(fields(kind), key=lambda option: "positional" not in option.metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def types_of(option: Field) -> tuple[Any, ...]:
    return get_args(option.type) if get_origin(option.type) in (Union, UnionType) else (option.type,)


def choices_of(option: Field) -> tuple[str, ...]:
    return next((get_args(kind) for kind in types_of(option) if get_origin(kind) is Literal), ())


def help_of(option: Field) -> str:
    default = option.default
    shown = f"{default:,}" if type(default) in (int, float) else default if isinstance(default, str) else None
    shown = option.metadata.get("otherwise", shown)
    return option.metadata["help"] + (f" (default: {shown})" if shown else "")


@dataclass_transform(kw_only_default=True)
class Options:
    """The base of the option classes, each of which is a frozen dataclass."""

    __dataclass_fields__: ClassVar[dict[str, Field]]
    section: ClassVar[str]  # the heading in --help of the options that this class adds
    without_flags: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, kw_only=True)  # type: ignore[call-overload]

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        """The options from a user's keywords. None stands for the default, unless it is one of the option's values."""
        known = {option.name: option for option in fields(cls)}
        if unknown := given.keys() - known.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        values = {
            name: value if value is None else _checked(known[name], value)
            for name, value in given.items()
            if value is not None or NoneType in types_of(known[name])
        }
        if absent := [name for name, option in known.items() if option.default is REQUIRED and name not in values]:
            raise InputError(f"{flag(absent[0])} is required")
        options = cls(**values)
        options.check()
        for name, reason in options.unused().items():
            default, value = known[name].default, values.get(name)
            if value is not None and not (isinstance(default, bool | tuple) and value == default):
                shown = known[name].metadata.get("flags", [flag(name)])[-1]
                raise InputError(f"{shown} has no effect {reason}; leave it out")
        return options

    def check(self) -> None:
        """Refuse options that contradict each other."""

    def unused(self) -> dict[str, str]:
        """The options that this mode ignores, each with a phrase such as "with --probe". Giving one is an error."""
        return {}

    def settings(self) -> dict[str, Any]:
        """The options that affect a trained model. One that this mode ignores is None."""
        names, unused = [option.name for option in fields(self) if option.metadata.get("setting")], self.unused()
        return {name: None if name in unused else getattr(self, name) for name in names}

    def inputs(self, mark: str = "is_input") -> list[Any]:
        """The values of the options that have this mark, and were given."""
        values = (getattr(self, option.name) for option in fields(self) if option.metadata.get(mark))
        return [value for value in values if value is not None]


def _checked(option: Field, value: Any) -> Any:
    kind, choices, valid = types_of(option)[0], choices_of(option), option.metadata.get("valid")
    if isinstance(value, str) and not value and "has_circles" not in option.metadata:  # as from an unset shell variable
        raise InputError(f"{flag(option.name)} is empty")
    if choices and value not in choices:
        raise InputError(f"{flag(option.name)} must be {' or '.join(choices)}, not {value!r}")
    if kind in (int, float):
        if not isinstance(value, Real) or not math.isfinite(value) or (kind is int and value % 1):
            raise InputError(f"{flag(option.name)} must be a {'whole ' * (kind is int)}number, not {value!r}")
        if valid and not valid.holds(value):
            raise InputError(f"{flag(option.name)} must be {valid.text}, not {value}")
    if get_origin(kind) is tuple:
        return (value,) if isinstance(value, str) else tuple(value)
    return kind(value) if kind in (int, float, bool) else value
