"""The bundled model's last stage as one run from random weights, sized for a GPU. It resumes if it is run again.

    python recipes/one_run.py --data FOLDER --genome hg19.fa -o runs/one

FOLDER holds `circles`, with train.tsv.gz and dev.tsv.gz. Any setting below can be changed by its flag, as in
`--width 256 --depth 8 --max-steps 50000`, and `torchrun` shares the run among several GPUs.
"""

import argparse
import logging
from pathlib import Path
from typing import Any

from bundled import folding_corpus, training_circles

from eccdnamamba import pretrain
from eccdnamamba.inference.checkpoint import BUNDLED

SETTINGS: dict[str, Any] = {
    "width": 128,
    "depth": 4,
    "topology": "ring",
    "mask_rate": 0.3,
    "mean_span": 1.3,
    "structure": 2.0,
    "folding": 3.0,
    "batch_size": 640,
    "max_steps": 6000,
    "learning_rate": 8e-3,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--genome", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    for name, value in SETTINGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(value), default=value, help=f"default: {value}")
    settings = vars(parser.parse_args())
    data, genome = settings.pop("data"), settings.pop("genome")
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("eccdnamamba").setLevel(logging.INFO)
    corpus = folding_corpus(training_circles(data), genome)
    pretrain(corpus, dev=data / "circles/dev.tsv.gz", tokenizer=BUNDLED, pooler=True, **settings)


if __name__ == "__main__":
    main()
