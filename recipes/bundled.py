"""Pre-train a model like the bundled one from random weights, in one run. It resumes if it is run again.

    python recipes/bundled.py --data FOLDER --genome hg19.fa -o runs/bundled

FOLDER holds `circles`, with train.tsv.gz and dev.tsv.gz. Any setting below can be changed by its flag, as in
`--width 256 --depth 8 --max-steps 50000`, and `torchrun` shares the run among several GPUs.
"""

import argparse
import logging
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from blocks import stretches

from eccdnamamba import Circle, pretrain, read_circles
from eccdnamamba.inference.checkpoint import BUNDLED
from eccdnamamba.io import reverse_complement
from eccdnamamba.option_base import flag

SETTINGS: dict[str, Any] = {
    "width": 128,
    "depth": 4,
    "topology": "ring",
    "mask_rate": 0.3,
    "mean_span": 1.3,
    "structure": 1.0,
    "folding": 3.0,
    "ramp": 0.7,
    "optimizer": "muon",
    "learning_rate": 5e-3,
    "batch_size": 64,
    "max_steps": 8000,
}


def inverted(sequence: str, rng: random.Random) -> str:
    """The sequence with a mutated, inverted copy of one part of it: usually of its start, at its end."""
    n = len(sequence)
    arm = min(n // 3, round(8 * 19 ** rng.random()))
    if rng.random() < 2 / 3:
        source, target = rng.randint(0, min(n // 8, 10)), n - arm - rng.randint(0, min(n // 8, 10))
    else:
        loop = min(n // 3, round(4 * 25 ** rng.random()))
        source = rng.randint(0, n - 2 * arm - loop)
        target = source + arm + loop
    error_rate = rng.uniform(0, 0.3)
    copy = (
        "".join(rng.choices("ACGT", k=rng.choices((0, 1, 2), (1, 18, 1))[0])) if rng.random() < error_rate else base
        for base in reverse_complement(sequence[source : source + arm])
    )
    return sequence[:target] + "".join(copy) + sequence[target + arm :]


def corpus(circles: list[Circle], genome: Path) -> Iterator[Circle]:
    """The circles, and the reference cut twice over, made more like them in GC content and inverted repeats."""
    rng = random.Random(1)
    lengths = [len(circle.sequence) for circle in circles if len(circle.sequence) <= 1500]
    yield from 3 * circles
    for _ in range(2):
        for stretch in stretches(genome, "train", lambda: rng.choice(lengths)):
            sequence = stretch.sequence
            if (sequence.count("G") + sequence.count("C")) / len(sequence) > rng.uniform(0.28, 0.5):
                yield Circle(stretch.id, inverted(sequence, rng) if rng.random() < 0.15 else sequence)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--genome", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    for name, value in SETTINGS.items():
        parser.add_argument(flag(name), type=type(value), default=value, help=f"default: {value}")
    settings = vars(parser.parse_args())
    data, genome = settings.pop("data"), settings.pop("genome")
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("eccdnamamba").setLevel(logging.INFO)
    circles = [circle for circle in read_circles(data / "circles/train.tsv.gz") if len(circle.sequence) <= 10_000]
    pretrain(corpus(circles, genome), dev=data / "circles/dev.tsv.gz", tokenizer=BUNDLED, pooler=True, **settings)


if __name__ == "__main__":
    main()
