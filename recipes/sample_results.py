"""Scores with whole samples held out: the cancer task, and checks on labels that are random or planted."""

import csv
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from tables import print_table
from task_results import Runs

import eccdnamamba
from eccdnamamba import Circle

_PER_SAMPLE, _LABELLINGS = 200, (20, 50)
_SIGNALS = {"planted repeat": "TTAGGG" * 8, "planted motif": "TGACGTCACCGGAAGT"}
_LOCI, _COPIES, _RAGGED = 400, 5, 20


def _cancer_circles(runs: Runs) -> list[Circle]:
    return [circle for split in ("train", "dev", "test") for circle in runs.circles("cancer_short", split)]


def _figure(record: dict[str, Any], scores: dict[str, float], name: str) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(scores[name], *record["intervals"][name])


def _print_samples(folder: Path) -> None:
    rows = csv.DictReader((folder / "samples.tsv").read_text().splitlines(), delimiter="\t")
    cells = (
        [row["sample"], row["label"], row["circles"], row["call"], f"{float(row['p_cancer']):.2f}"] for row in rows
    )
    print_table(["sample", "label", "circles", "call", "mean p(cancer)"], cells)


def cancer_samples(runs: Runs) -> None:
    """Cross-validation over the ten samples, and then the final model on another study's six."""

    def run(folder: Path, seed: int) -> dict[str, Any]:
        own = eccdnamamba.finetune(_cancer_circles(runs), folder, seed=seed, force=True)
        cohort = runs.data / "cohorts/medulloblastoma"
        reading = {"samples": f"{cohort}.csv", "genome": runs.genome, "where": "split_reads>=2", "max_length": 10_000}
        names = {"tumour": "cancer", "normal": "healthy"}
        other = [
            replace(c, label=names[str(c.label)]) for c in eccdnamamba.read_circles(cohort, labelled=True, **reading)
        ]
        return {"held-out samples": own, "another study": eccdnamamba.evaluate(other, f"{folder}-other", model=folder)}

    (result,) = replace(runs, seeds=1).each_seed("cancer-samples", run)
    for name, suffix in (("held-out samples", ""), ("another study", "-other")):
        own, by_sample = result[name], result[name]["by_sample"]
        rows = [["eccDNAMamba", _figure(own, own["test"], "auroc"), _figure(by_sample, by_sample["scores"], "auroc")]]
        for baseline, scores in by_sample["baselines"].items():
            of_circles = own["baselines"].get(baseline)
            rows.append([baseline, f"{of_circles['auroc']:.2f}" if of_circles else "", f"{scores['auroc']:.2f}"])
        print_table([name, "AUROC of circles", "AUROC of samples"], rows)
        _print_samples(runs.output / f"cancer-samples-0{suffix}")
        print(f"\n{own['verdict']}")


def _randomly_labelled(runs: Runs, rng: random.Random) -> list[Circle]:
    """Some circles of each of the ten samples, of which five are called cases."""
    samples = defaultdict(list)
    for circle in _cancer_circles(runs):
        samples[circle.sample].append(circle)
    cases = rng.sample([*samples], len(samples) // 2)
    chosen = (circle for own in samples.values() for circle in rng.sample(own, min(len(own), _PER_SAMPLE)))
    return [replace(circle, label="case" if circle.sample in cases else "control") for circle in chosen]


def _planted(circle: Circle, signal: str, rng: random.Random) -> Circle:
    if circle.label != "case" or rng.random() > 1 / 3:
        return circle
    at = rng.randrange(max(1, len(circle.sequence) - len(signal)))
    return replace(circle, sequence=circle.sequence[:at] + signal + circle.sequence[at + len(signal) :])


def _ragged_copies(runs: Runs, rng: random.Random) -> Iterator[Circle]:
    """Each locus has a random label, and is called several times with other ends. The coordinates are withheld."""
    for circle in rng.sample([circle for circle in _cancer_circles(runs) if len(circle.sequence) > 150], _LOCI):
        label = rng.choice("ab")
        for copy in range(_COPIES):
            sequence = circle.sequence[rng.randint(0, _RAGGED) : -rng.randint(1, _RAGGED)]
            yield Circle(f"{circle.id}_{copy}", sequence, label)


def checks(runs: Runs) -> None:
    def at_random(folder: Path, seed: int) -> dict[str, Any]:
        return eccdnamamba.finetune(_randomly_labelled(runs, random.Random(seed)), folder, probe=True, force=True)

    def with_signal(signal: str, folder: Path, seed: int) -> dict[str, Any]:
        rng = random.Random(seed)
        return eccdnamamba.finetune(
            [_planted(c, signal, rng) for c in _randomly_labelled(runs, rng)], folder, force=True
        )

    def ragged(folder: Path, seed: int) -> dict[str, Any]:
        return eccdnamamba.finetune(list(_ragged_copies(runs, random.Random(seed))), folder, force=True)

    def rows() -> Iterator[list[str]]:
        experiments: tuple[tuple[str, Any, int], ...] = (
            ("ragged copies", ragged, runs.seeds),
            *((name, partial(with_signal, signal), 1) for name, signal in _SIGNALS.items()),
            *(("random labels", at_random, count) for count in _LABELLINGS),
        )
        for name, work, seeds in experiments:
            results = replace(runs, seeds=seeds).each_seed(name.replace(" ", "-"), work)
            samples = [result["by_sample"] for result in results if "by_sample" in result]
            claims = sum(result["verdict"].startswith(("The model predicts", "The model beats")) for result in results)
            by_sample = (
                f"{mean(s['scores'][key] for s in samples):.2f}" if samples else "" for key in ("auroc", "accuracy")
            )
            yield [
                name,
                str(seeds),
                f"{mean(result['test']['auroc'] for result in results):.2f}",
                *by_sample,
                str(claims),
            ]

    print_table(
        ["labels", "runs", "AUROC of circles", "of samples", "samples right", "verdicts that claim a signal"], rows()
    )
