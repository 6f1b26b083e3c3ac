"""The commands that explain a classifier."""

import argparse

from .options import CLASSIFIER, INPUT, add_command, add_cut_option, add_hardware_options, add_input_options


def register(commands: "argparse._SubParsersAction") -> None:
    explain = add_command(commands, "explain", "which bases made a classifier's call, as tables and circular plots")
    add = explain.add_argument
    add("source", metavar="INPUT", nargs="+", help=INPUT)
    add("-o", "--output", required=True, metavar="DIR", help="the folder for the tables, bedGraphs and plots")
    add("--model", required=True, help=CLASSIFIER)
    add("--ids", nargs="+", metavar="ID", help="explain and draw only these circles (default: explain all)")
    add("--plots", type=int, metavar="N", help="draw the first N (default: 20, or all of --ids)")
    add("--target", metavar="CLASS", help="the class to explain (default: the one that is called)")
    add("--steps", type=int, metavar="N", help="steps of the integral (default: until the attributions add up)")

    motifs = add_command(commands, "motifs", "find motifs that tell two sets of circles apart, and their factors")
    add = motifs.add_argument
    add("source", metavar="INPUT", nargs="*", help=INPUT)
    add("-o", "--output", required=True, metavar="DIR", help="the folder for the tables and report.html")
    add("--background", nargs="+", metavar="INPUT", help="the circles to compare with")
    add("--model", help="instead, compare this classifier's right and wrong calls on a labelled INPUT")
    add("--positive", metavar="CLASS", help="the class of interest (default: cancer, 1 or the like)")
    add("--trust-remote-code", action="store_true", help="let another architecture run its code")
    add("--motifs-file", metavar="MEME", help="instead of any discovery, these motifs, such as STREME's streme.txt")
    add("--database", metavar="MEME", help="known motifs, such as CIS-BP's (default: JASPAR's vertebrates)")
    add("--gene-sets", metavar="GMT", help="run GSEA-Preranked on the ranked factors")
    add("--no-match-gc", dest="match_gc", action="store_false", help="let GC content itself give motifs")
    add("--threshold", type=float, metavar="E", help="the largest E-value of a motif to keep (default: 0.01)")
    add("--max-motifs", type=int, metavar="N", help="stop after this many in each contrast (default: 50)")
    add("--seed", type=int, metavar="N", help="for the held-out circles and GSEA (default: 0)")

    for parser in (explain, motifs):
        add_cut_option(parser)
        add_hardware_options(parser)
        add_input_options(parser, labelled=parser is motifs)
