"""The commands that publish, convert and show models."""

import argparse

from .options import add_command


def register(commands: "argparse._SubParsersAction") -> None:
    add = add_command(commands, "push", "upload a model to the Hugging Face Hub").add_argument
    add("folder", metavar="DIR", help="the output of pretrain, finetune or convert")
    add("repo_id", metavar="REPO_ID", help="OWNER/NAME")
    add("--public", action="store_true", help="make a new repo public, or write to a public one")

    add = add_command(commands, "convert", "turn a checkpoint of the paper's authors into one of ours").add_argument
    add("source", metavar="SOURCE", help="a folder or Hub id")
    add("-o", "--output", required=True, metavar="DIR", help="the folder for the converted model")
    add("--tokenizer", help="a folder or Hub id with their tokenizer.json, if SOURCE has none")

    add = add_command(commands, "demo", "serve a small web app to embed, classify and fill masks").add_argument
    add("--model", help="a folder or Hub id (default: the bundled model)")
    add("--classifier", help="a folder or Hub id, such as the output of finetune")
    add("--host", help="the address to listen on (default: 127.0.0.1, this machine alone)")
    add("--port", type=int, help="default: the first free one from 7860")
    add("--space", metavar="DIR", help="write a folder to upload as a Hugging Face Space, and do not serve")
