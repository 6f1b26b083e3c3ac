"""One file a command. Each reads, calls the library, and writes; `command` gives it its Python signature."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from ..option_base import REQUIRED, help_of, options_of


def command[Result](run: Callable[[Any], Result]) -> Callable[..., Result]:
    """Turn a function of one options object into a function of those options, with each in its docstring."""
    kind, parameter = run.__annotations__["options"], inspect.Parameter
    options = options_of(kind)
    parameters = [
        parameter(
            option.name,
            parameter.POSITIONAL_OR_KEYWORD if option.metadata.get("positional") else parameter.KEYWORD_ONLY,
            default=parameter.empty if option.default is REQUIRED else option.default,
            annotation=option.type,
        )
        for option in options
    ]
    signature = inspect.signature(run).replace(parameters=parameters)

    @wraps(run)
    def function(*arguments: Any, **keywords: Any) -> Result:
        return run(kind.checked(signature.bind(*arguments, **keywords).arguments))

    described = "".join(f"\n    {option.name}: {help_of(option)}" for option in options)
    function.__doc__ = f"{kind.__doc__}\n\n{inspect.getdoc(run)}\n\nArgs:{described}"
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
