"""The command line. Its flags are made from the option classes, and go to the function of the command's name."""

import argparse
import inspect
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import Field
from typing import Any, NoReturn

import eccdnamamba

from . import options
from .errors import InputError
from .option_base import REQUIRED, Options, choices_of, flag, help_of, options_of, types_of

_FOR_ARGPARSE = ("action", "const", "metavar", "nargs", "required", "type")
_SECTIONS = ("training", "hardware", "reading the input", "labels")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="eccdnamamba", description="Embeddings and classifiers for extrachromosomal circular DNA.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {eccdnamamba.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in eccdnamamba.COMMANDS:
        kind: type[Options] = getattr(options, f"{name.capitalize()}Options")
        command = commands.add_parser(name, help=kind.__doc__, description=kind.__doc__)
        sections = {title: command.add_argument_group(title) for title in _SECTIONS}
        for option in options_of(kind):
            if option.name not in kind.without_flags:
                origin = next(base for base in kind.mro()[::-1] if option.name in inspect.get_annotations(base))
                _add_flag(sections.get(vars(origin).get("section", ""), command), option)
        needed = (
            _usage(option)
            for option in options_of(kind)
            if option.default is REQUIRED or "positional" in option.metadata
        )
        command.usage = f"%(prog)s {' '.join([*needed, '[options]'])}"
    return parser


def _usage(option: Field) -> str:
    name, many = option.metadata.get("flags", [flag(option.name)])[0], "..." * ("nargs" in option.metadata)
    return f"{name} " * name.startswith("-") + option.metadata.get("metavar", option.name.upper()) + many


def _add_flag(section: Any, option: Field) -> None:
    """A flag that is not given is None, and so leaves the option at its default."""
    flags, kind = option.metadata.get("flags", [flag(option.name)]), types_of(option)[0]
    settings: dict[str, Any] = {"help": help_of(option).replace("%", "%%")}
    if flags[0].startswith("-"):
        settings |= {"dest": option.name, "required": option.default is REQUIRED}
    if option.default is True:
        settings |= {"action": "store_const", "const": False, "help": f"do not {settings['help']}"}
    elif kind is bool:
        settings |= {"action": "store_const", "const": True}
    elif kind in (int, float):
        settings |= {"type": kind, "metavar": "N" if kind is int else "X"}
    else:
        settings["choices"] = choices_of(option) or None
    section.add_argument(
        *flags, **settings | {key: option.metadata[key] for key in _FOR_ARGPARSE & option.metadata.keys()}
    )


@contextmanager
def _process() -> Iterator[None]:
    """Log to standard error, whose loss must not fail a run, and clean up on SIGTERM as on Ctrl-C."""
    if sys.stderr is None:  # it was closed, and the next file opened would take its place
        sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    log = logging.getLogger("eccdnamamba")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        try:
            sys.stderr.flush()
        except OSError:  # Python would try again on exit, and then report a failure
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    given = {name: value for name, value in vars(build_parser().parse_args(argv)).items() if value is not None}
    command = given.pop("command")
    with _process():
        try:
            getattr(eccdnamamba, command)(**given)
            return 0
        except (InputError, OSError) as error:
            status, message = 1, f"error: {' '.join(str(error).splitlines())}"
        except KeyboardInterrupt:
            status, message = 130, "interrupted"
        with suppress(OSError):
            print(f"eccdnamamba {command}: {message}", file=sys.stderr)
        return status
