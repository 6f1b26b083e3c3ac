"""The bundled model's recipe, and the ablations that chose it.

    python recipes/bundled.py {train,ablate,transfer} --data FOLDER --genome hg19.fa -o runs/bundled

`train` writes the four stages to `circles`, `reference`, `structure` and `final` in the output, and resumes if stopped.
`ablate` varies pre-training, and `transfer` fine-tunes the stages; each first makes the stages that it needs. FOLDER
holds `circles`, and for `transfer` `authentic_gc`, each with train.tsv.gz and dev.tsv.gz. README.md has more.
"""

import argparse
import json
import logging
import random
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from blocks import stretches
from tables import print_table

from eccdnamamba import Circle, finetune, pretrain, read_circles
from eccdnamamba.io import reverse_complement

OBJECTIVE: dict[str, Any] = {"mask_rate": 0.3, "mean_span": 1.3, "batch_size": 48}
SHORT_STEPS, SHORT_BASES = 100, 400
CONTINUATIONS: dict[str, dict[str, Any]] = {
    "`ring`": {},
    "`wrap`": {"topology": "wrap"},
    "`ring`, one strand only": {"stranded": True},
}
SHAPES = [(128, 4), (128, 2), (192, 2), (96, 6)]


def training_circles(data: Path) -> list[Circle]:
    return [circle for circle in read_circles(data / "circles/train.tsv.gz") if len(circle.sequence) <= 10_000]


def corpora(data: Path, genome: Path) -> tuple[list[Circle], list[Circle]]:
    """The training circles, and the reference's train blocks cut to lengths like theirs."""
    circles, rng = training_circles(data), random.Random(0)
    return circles, list(stretches(genome, "train", lambda: len(rng.choice(circles).sequence)))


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


def folding_corpus(circles: list[Circle], genome: Path) -> Iterator[Circle]:
    """The circles, and the reference cut twice over, made more like them in GC content and inverted repeats."""
    rng = random.Random(1)
    lengths = [len(circle.sequence) for circle in circles if len(circle.sequence) <= 1500]
    yield from 3 * circles
    for _ in range(2):
        for stretch in stretches(genome, "train", lambda: rng.choice(lengths)):
            sequence = stretch.sequence
            if (sequence.count("G") + sequence.count("C")) / len(sequence) > rng.uniform(0.28, 0.5):
                yield Circle(stretch.id, inverted(sequence, rng) if rng.random() < 0.15 else sequence)


def stage(output: Path, source: Any, **settings: Any) -> Path:
    if not (output / "metrics.json").exists():
        pretrain(source, output, **OBJECTIVE, **settings)
    saved = json.loads((output / "metrics.json").read_text())["settings"]
    if any(saved.get(name) != value for name, value in settings.items() if name not in ("model", "dev", "pooler")):
        raise SystemExit(f"{output} was trained with other settings; move it away, or choose another output")
    return output


def ablations(first: Path, circles: list[Circle], reference: list[Circle], dev: Path) -> Iterator[list[str]]:
    def loss(corpus: list[Circle], **settings: Any) -> str:
        sample = random.Random(0).sample(corpus, SHORT_STEPS * OBJECTIVE["batch_size"])
        with tempfile.TemporaryDirectory() as folder:
            run = pretrain(sample, folder, dev=dev, epochs=1, **OBJECTIVE, **{"topology": "ring", **settings})
        return f"{run['dev']['loss']:.3f}"

    continued = {"model": first, "learning_rate": 5e-4}
    yield ["first stage", "`ring`, with the reference", loss([*reference, *circles, *circles], **continued)]
    for name, settings in CONTINUATIONS.items():
        yield ["first stage", name, loss(circles, **continued, **settings)]
    for width, depth in SHAPES:
        new = {"tokenizer": first, "width": width, "depth": depth, "learning_rate": 2.5e-3}
        yield ["random weights", f"width {width}, {depth} layers", loss(circles, **new)]


def transfer(stages: list[Path], task: Path) -> Iterator[list[str]]:
    """One epoch on the task's short circles."""
    splits: dict[str, Any] = {
        name: [circle for circle in read_circles(task / f"{name}.tsv.gz") if len(circle.sequence) <= SHORT_BASES]
        for name in ("train", "dev")
    }
    print(", ".join(f"{len(circles):,} {name}" for name, circles in splits.items()))
    for model, pooling in [*((model, "mean") for model in stages), (stages[-1], "cls")]:
        with tempfile.TemporaryDirectory() as folder:
            run = finetune(output=folder, model=model, pooling=pooling, epochs=1, **splits)
        yield [model.name, f"`{pooling}`", f"{run['dev']['auroc']:.3f}", f"{run['dev']['f1']:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", choices=("train", "ablate", "transfer"))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--genome", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("eccdnamamba").setLevel(logging.INFO if options.work == "train" else logging.ERROR)
    circles, reference = corpora(options.data, options.genome)
    dev = options.data / "circles/dev.tsv.gz"
    first = stage(options.output / "circles", circles, dev=dev, epochs=10, learning_rate=2.5e-3)
    if options.work == "ablate":
        print_table(["from", "variant", "dev loss"], ablations(first, circles, reference, dev))
        return
    settings = {"model": first, "topology": "ring", "epochs": 1, "learning_rate": 2e-3}
    second = stage(options.output / "reference", chain(reference, circles, circles), dev=dev, **settings)
    settings = {"model": second, "structure": 4, "max_steps": 7000, "learning_rate": 3.5e-3, "seed": 1}
    third = stage(options.output / "structure", chain(reference, circles, circles, circles), dev=dev, **settings)
    settings = {"model": third, "structure": 1, "folding": 3, "max_steps": 9000, "learning_rate": 3e-3, "seed": 2}
    final = stage(options.output / "final", folding_corpus(circles, options.genome), dev=dev, pooler=True, **settings)
    if options.work == "transfer":
        rows = transfer([second, third, final], options.data / "authentic_gc")
        print_table(["stage", "pooling", "dev AUROC", "dev macro-F1"], rows)


if __name__ == "__main__":
    main()
