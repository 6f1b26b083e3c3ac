"""The command line. Each command passes its options, by name, to the Python function of the same name."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import eccdnamamba

from ..errors import InputError
from . import analysis_commands, data_commands, hub_commands, model_commands


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="eccdnamamba", description="Embeddings and classifiers for extrachromosomal circular DNA.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    model_commands.register(commands)
    analysis_commands.register(commands)
    data_commands.register(commands)
    hub_commands.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(argv))
    command = options.pop("command")
    log = logging.getLogger("eccdnamamba")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    try:
        # An option that was not given keeps the function's default.
        getattr(eccdnamamba, command)(**{name: value for name, value in options.items() if value is not None})
    except (InputError, OSError) as error:
        print(f"eccdnamamba {command}: error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"eccdnamamba {command}: interrupted", file=sys.stderr)
        return 130
    return 0
