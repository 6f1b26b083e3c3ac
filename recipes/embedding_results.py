"""What frozen embeddings keep of a sequence, and how much its cut changes them."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import matthews_corrcoef
from sklearn.preprocessing import normalize
from tables import print_table

import eccdnamamba
from eccdnamamba import Circle
from eccdnamamba.inference.batches import run_network
from eccdnamamba.io import reverse_complement

GUE = ("tf_0", "tf_2", "mouse_0", "mouse_2", "prom_core_all")
CIRCLES, RAGGED_BASES, ERROR_RATE = 1200, 20, 0.01


def rotated(sequence: str, rng: random.Random) -> str:
    start = rng.randrange(len(sequence))
    return sequence[start:] + sequence[:start]


def called_again(sequence: str, rng: random.Random) -> str:
    """With ragged ends and substitutions, cut elsewhere, and on either strand."""
    most = min(RAGGED_BASES, len(sequence) // 10)
    kept = sequence[rng.randint(0, most) : len(sequence) - rng.randint(0, most)]
    read = "".join(rng.choice("ACGT".replace(base, "")) if rng.random() < ERROR_RATE else base for base in kept)
    return rotated(rng.choice([read, reverse_complement(read)]), rng)


def separate_circles(path: Path) -> list[str]:
    """A sample in which no two circles overlap, since either would be a right answer for the other."""
    circles = [circle for circle in eccdnamamba.read_circles(path) if len(circle.sequence) <= 10_000]
    chosen: list[Circle] = []
    for circle in random.Random(0).sample(circles, len(circles)):
        own, others = circle.fragments[0], (other.fragments[0] for other in chosen)
        if not any(own.chrom == other.chrom and own.start < other.end and other.start < own.end for other in others):
            chosen.append(circle)
    return [circle.sequence for circle in chosen[:CIRCLES]]


def retrieval(model: Any, sequences: list[str]) -> Iterator[list[str]]:
    def vectors(texts: list[str], cut: str) -> np.ndarray:
        return model.embed([Circle(str(n), text) for n, text in enumerate(texts)], cut=cut).embeddings

    for cut in ("unknown", "known"):
        rng, given = random.Random(0), vectors(sequences, cut)
        again = normalize(vectors([called_again(sequence, rng) for sequence in sequences], cut)) @ normalize(given).T
        turned = (normalize(vectors([rotated(sequence, rng) for sequence in sequences], cut)) * normalize(given)).sum(1)
        variances = np.linalg.svd(given - given.mean(0), compute_uv=False) ** 2
        found = (again.argmax(1) == np.arange(len(sequences))).mean()
        cosines = f"{np.median(turned):.3f}, {turned.min():.3f}"
        yield [f"`{cut}`", f"{found:.1%}", cosines, f"{variances[:5].sum() / variances.sum():.0%}"]


def gue_scores(data: Path, split: str, embed: Callable[[list[Circle]], np.ndarray]) -> list[str]:
    scores = []
    for task in GUE:
        train, scored = ([*eccdnamamba.read_circles(data / f"gue_{task}/{name}.csv.gz")] for name in ("train", split))
        fitted = LogisticRegression(max_iter=1000).fit(embed(train), [circle.label for circle in train])
        scores.append(matthews_corrcoef([circle.label for circle in scored], fitted.predict(embed(scored))))
    return [f"{score:.3f}" for score in (*scores, np.mean(scores))]


def embeddings(data: Path, source: Path | None, split: str) -> None:
    model = eccdnamamba.load(source)
    sequences = separate_circles(data / f"circles/{split}.tsv.gz")
    header = ["cut", f"found among {len(sequences):,}", "cosine after a rotation: median, least", "variance in 5 axes"]
    print_table(header, retrieval(model, sequences))

    def one_strand(circles: list[Circle]) -> np.ndarray:
        rows = model.encoder([circle.sequence for circle in circles])[0]
        return run_network(model.network.base_model, rows, model.runtime, None).numpy()

    ways = {"`pooler_output`, on one strand": one_strand, "`embed`": lambda circles: model.embed(circles).embeddings}
    print_table([f"{split} MCC", *GUE, "mean"], ([name, *gue_scores(data, split, way)] for name, way in ways.items()))
