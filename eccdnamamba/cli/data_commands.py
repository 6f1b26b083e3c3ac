"""The commands that need no model."""

import argparse

from .options import add_command, add_group_option, add_input_options

_INPUT = "sequences or coordinates: files, a folder, a Hub data set id, or - for standard input"
_OUTPUT = ".fa, .tsv or .csv (each also as .gz), or .parquet"


def register(commands: "argparse._SubParsersAction") -> None:
    extract = _command(commands, "extract", "write the sequences of circles, from coordinates or any other input")
    extract.add_argument("--sample", type=int, metavar="N", help="keep N circles, drawn at random")
    extract.add_argument("--seed", type=int, help="for --sample (default: 0)")
    add_input_options(extract, labelled=True, limit=None)

    controls = _command(commands, "controls", "pair each circle with a pseudo-circle from the genome, for finetune")
    controls.add_argument(
        "--match", choices=["gc", "length"], help="length and GC content (the default), or length alone as in the paper"
    )
    controls.add_argument(
        "--exclude", action="extend", nargs="+", metavar="FILE", help="further circles or regions to keep clear of"
    )
    controls.add_argument("--seed", type=int, help="default: 0")
    add_group_option(controls)
    add_input_options(controls, limit=None)


def _command(commands: "argparse._SubParsersAction", name: str, summary: str) -> argparse.ArgumentParser:
    parser = add_command(commands, name, summary)
    parser.add_argument("source", nargs="+", metavar="INPUT", help=_INPUT)
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help=_OUTPUT)
    return parser
