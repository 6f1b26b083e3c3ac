"""The commands that run a model."""

import argparse

from ..io.options import DEFAULT_MAX_LENGTH, PRETRAINING_MAX_LENGTH
from .options import CLASSIFIER, INPUT, add_command, add_cut_option, add_hardware_options, add_input_options


def register(commands: "argparse._SubParsersAction") -> None:
    embed = add_command(commands, "embed", "one vector for each circle")
    embed.add_argument("source", metavar="INPUT", nargs="+", help=INPUT)
    embed.add_argument("-o", "--output", required=True, help="a .npz, .parquet or .tsv file")
    embed.add_argument("--model", help="a folder or Hub id (default: the bundled model)")

    predict = add_command(commands, "predict", "a classifier's call on each circle")
    predict.add_argument("source", metavar="INPUT", nargs="+", help=INPUT)
    predict.add_argument("-o", "--output", required=True, help="a .tsv, .csv or .parquet file")
    predict.add_argument("--model", required=True, help=CLASSIFIER)

    finetune = add_command(commands, "finetune", "train a classifier on labelled circles")
    add = finetune.add_argument
    add("--train", required=True, nargs="+", metavar="INPUT", help=INPUT)
    add("--dev", nargs="+", metavar="INPUT", help="for choosing the model (default: a tenth of --train)")
    add("--test", nargs="+", metavar="INPUT", help="for the final score (default, without --dev: a tenth of --train)")
    add("-o", "--output", required=True, metavar="DIR", help="the folder for the classifier and its report")
    add("--model", help="a folder or Hub id to start from, of any architecture (default: the bundled model)")
    add("--regression", action="store_true", help="the labels are quantities, not classes")
    add("--stranded", action="store_true", help="the label depends on the strand: read only the one given")
    add("--pooling", choices=("cls", "mean"), help="how tokens are summarised (default: the model's)")
    add("--last-layers", type=int, metavar="K", help="train only the last K layers of each stack, and what follows")
    add("--lora", type=int, nargs="?", const=8, metavar="RANK", help="train low-rank updates and the head (rank: 8)")
    add("--probe", action="store_true", help="train only the head, on embeddings that are computed once")
    add("--bpe-dropout", type=float, metavar="X", help="the chance of splitting each token in two (default: 0)")
    add("--patience", type=int, metavar="N", help="stop after this many dev scores with no new best (default: 4)")
    _add_training_options(finetune, epochs="3, or more for a small set", batch_size=32, rate="by model and mode")

    evaluate = add_command(commands, "evaluate", "score a classifier on labelled circles, beside baselines")
    add = evaluate.add_argument
    add("source", metavar="INPUT", nargs="+", help=INPUT)
    add("-o", "--output", required=True, metavar="DIR", help="the folder for metrics.json and report.html")
    add("--model", required=True, help=CLASSIFIER)
    add("--train", nargs="+", metavar="INPUT", help="fit the baselines to these (default: those saved with the model)")

    pretrain = add_command(commands, "pretrain", "train a masked language model and its tokenizer")
    add = pretrain.add_argument
    add("source", metavar="INPUT", nargs="+", help=INPUT)
    add("--dev", nargs="+", metavar="INPUT", help="held-out circles (default: 5%% of the input, 2,000 at most)")
    add("-o", "--output", required=True, metavar="DIR", help="the folder for the model and metrics.json")
    add("--preset", choices=("tiny", "small", "paper"), help="the shape of a new model (default: small)")
    add("--width", type=int, metavar="N", help="numbers in a token's state (default: the preset's)")
    add("--depth", type=int, metavar="N", help="layers in each direction (default: the preset's)")
    add("--model", help="continue from this folder or Hub id instead")
    add("--tokenizer", help="use the tokenizer of this folder or Hub id (default: train one)")
    add("--vocab-size", type=int, metavar="N", help="tokens in a new tokenizer (default: 4096)")
    add("--mask-rate", type=float, metavar="X", help="the share of tokens to predict (default: 0.15)")
    add("--mean-span", type=float, metavar="X", help="the mean tokens in a masked span (default: 3)")
    add("--structure", type=float, metavar="X", help="also learn hairpins and composition, at this weight (try 4)")
    add("--folding", type=float, metavar="X", help="also learn how each circle folds, at this weight (try 3)")
    add("--stranded", action="store_true", help="learn only the strand that is given")
    add("--rotate", action="store_true", help="cut each circle anew each time that it is seen")
    add("--bpe-dropout", type=float, metavar="X", help="the chance of splitting each token in two (default: 0)")
    add("--no-spelling", dest="spelling", action="store_false", help="learn each token's embedding on its own")
    _add_training_options(pretrain, epochs="3", batch_size=144, rate="0.0005")

    for parser in (embed, predict, finetune, evaluate):
        add_cut_option(parser)
    for parser in (predict, finetune, evaluate):
        parser.add_argument("--trust-remote-code", action="store_true", help="let another architecture run its code")
    for parser in (embed, predict, finetune, evaluate, pretrain):
        add_hardware_options(parser)
        limit = PRETRAINING_MAX_LENGTH if parser is pretrain else DEFAULT_MAX_LENGTH
        add_input_options(parser, labelled=parser in (finetune, evaluate), limit=limit)


def _add_training_options(parser: argparse.ArgumentParser, epochs: str, batch_size: int, rate: str) -> None:
    add = parser.add_argument_group("training").add_argument
    add("--topology", choices=("wrap", "ring", "linear"), help="how the ends meet, if at all (default: the model's)")
    add("--epochs", type=float, metavar="X", help=f"passes over the training set (default: {epochs})")
    add("--max-steps", type=int, metavar="N", help="train for this many steps instead")
    add("--batch-size", type=int, metavar="N", help=f"circles in a step, over all processes (default: {batch_size})")
    add("--learning-rate", type=float, metavar="X", help=f"the peak rate (default: {rate})")
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--save-steps", type=int, metavar="N", help="steps between checkpoints (default: five minutes)")
    add("--push-to-hub", metavar="REPO_ID", help="upload the result; the token is checked before training starts")
    add("--public", action="store_true", help="make a new repo public, or write to a public one")
    add("--resume", action="store_true", help="fail unless there is a run to resume; one is resumed in any case")
