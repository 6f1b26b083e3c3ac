"""How far BPE shortens circles (appendices A.2 and A.3), and whether a signal is found anywhere in a long one."""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from blocks import stretches
from matplotlib.figure import Figure
from tables import print_table
from task_results import Runs, save_untrained

import eccdnamamba
from eccdnamamba import Circle
from eccdnamamba.inference.checkpoint import load_tokenizer

_SIGNAL = "TTAGGG" * 100  # a piece of telomere
_SHORTEST, _LONGEST = 10_000, 200_000
_STRETCHES = {"train": 240, "dev": 40, "test": 120}


def tokens(runs: Runs) -> None:
    sequences = [c.sequence for c in runs.circles("circles", "train") if len(c.sequence) <= 10_000]
    bases = np.array([len(sequence) for sequence in sequences])
    counts = np.array([len(ids) for ids in load_tokenizer(None)(sequences, add_special_tokens=False).input_ids])
    row = [f"{len(bases):,}", f"{bases.sum() / counts.sum():.2f}", f"{np.median(counts):.0f}"]
    header = ["circles", "bases a token", "median tokens", "under 256 tokens", "at most 64 tokens"]
    print_table(header, [[*row, f"{(counts < 256).mean():.0%}", f"{(counts <= 64).mean():.0%}"]])
    figure = Figure(figsize=(8, 3), layout="constrained")
    spread, against = figure.subplots(1, 2)
    spread.hist(counts, np.unique(np.geomspace(counts.min(), counts.max() + 1, 45).round()) - 0.5)
    spread.set(xscale="log", xlabel="tokens in a circle", ylabel="circles")
    against.plot(bases, counts, ".", markersize=2, alpha=0.3)
    against.set(xlabel="bases", ylabel="tokens")
    runs.output.mkdir(parents=True, exist_ok=True)
    figure.savefig(runs.output / "tokens.png", dpi=110)


def _planted(genome: Path, split: str, rng: random.Random) -> Iterator[Circle]:
    """Log-uniform lengths. In every other stretch, the signal replaces the bases at a random place."""
    pieces = list(stretches(genome, split, lambda: round(_SHORTEST * (_LONGEST / _SHORTEST) ** rng.random())))
    rng.shuffle(pieces)
    for index, piece in enumerate(islice(pieces, _STRETCHES[split])):
        text, at = piece.sequence, rng.randrange(len(piece.sequence) - len(_SIGNAL))
        planted = text[:at] + _SIGNAL + text[at + len(_SIGNAL) :]
        yield Circle(piece.id, planted, "signal") if index % 2 else Circle(piece.id, text, "none")


def long_context(runs: Runs, genome: Path) -> None:
    def run(folder: Path, seed: int) -> dict[str, Any]:
        train, dev, test = (list(_planted(genome, split, random.Random(seed))) for split in _STRETCHES)
        config = eccdnamamba.BiMambaConfig.from_preset("tiny", topology="ring")
        start = save_untrained(Path(f"{folder}-start"), config, seed)
        settings = {"epochs": 7, "batch_size": 4, "learning_rate": 3e-3, "seed": seed}
        eccdnamamba.finetune(train, folder, dev=dev, model=start, force=True, **settings)
        inputs = {"whole": test, "first 10 kb": [replace(c, sequence=c.sequence[:_SHORTEST]) for c in test]}
        places = np.array([circle.sequence.find(_SIGNAL) for circle in test])
        groups = {"none": places < 0, "early": (places >= 0) & (places < _SHORTEST), "late": places >= _SHORTEST}
        rows = []
        for name, circles in inputs.items():
            predicted = np.array([row["label"] == "signal" for row in eccdnamamba.predict(circles, model=folder) or []])
            rows.append([seed, name, *(f"{predicted[group].sum()} of {group.sum()}" for group in groups.values())])
        return {"rows": rows}

    header = ["seed", "the model reads", "predicted with no signal", "signal in the first 10 kb", "signal later"]
    print_table(header, (row for result in runs.each_seed("long-context", run) for row in result["rows"]))
