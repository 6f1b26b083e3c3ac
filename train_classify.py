"""The same as `eccdnamamba finetune`, as a script for `torchrun` and `accelerate launch`."""

import sys

from eccdnamamba.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["finetune", *sys.argv[1:]]))
