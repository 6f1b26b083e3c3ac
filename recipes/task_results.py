"""Classification: the paper's Table 2 and appendix A.1, and two tasks of GUE."""

import json
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import small_networks as small
import torch
from tables import print_table

import eccdnamamba
from eccdnamamba.inference.checkpoint import BUNDLED, load_tokenizer

TASKS = ("cancer_short", "cancer_long", "authentic", "authentic_gc")
MODELS = ("pretrained", "untrained", "cnn")
_SPLITS = ("train", "dev", "test")
_FOUR = ("f1", "accuracy", "precision", "recall")


def save_untrained(folder: Path, config: Any, seed: int) -> Path:
    torch.manual_seed(seed)
    eccdnamamba.BiMambaModel(config).save_pretrained(folder)
    load_tokenizer(None).save_pretrained(folder)
    return folder


def _spread(runs: Sequence[dict[str, float]], name: str) -> str:
    values = [run[name] for run in runs]
    return f"{statistics.mean(values):.3f}" + (f" ± {statistics.stdev(values):.3f}" if values[1:] else "")


@dataclass
class Runs:
    """Each run's result is kept in `output`, so an experiment that was stopped goes on where it was."""

    data: Path
    output: Path
    seeds: int
    genome: Path | None = None

    def each_seed(self, name: str, work: Callable[[Path, int], dict[str, Any]]) -> list[dict[str, Any]]:
        paths = [self.output / f"{name}-{seed}.json" for seed in range(self.seeds)]
        self.output.mkdir(parents=True, exist_ok=True)
        for seed, path in enumerate(paths):
            if not path.exists():
                start, result = time.perf_counter(), work(path.with_suffix(""), seed)
                path.write_text(json.dumps({**result, "minutes": (time.perf_counter() - start) / 60}))
        return [json.loads(path.read_text()) for path in paths]

    def file(self, task: str, split: str) -> Path:
        return self.data / task / f"{split}.{'csv' if task.startswith('gue') else 'tsv'}.gz"

    def circles(self, task: str, split: str) -> list[eccdnamamba.Circle]:
        return list(eccdnamamba.read_circles(self.file(task, split), labelled=True))

    def pretrained(self, task: str, folder: Path, seed: int, **settings: Any) -> dict[str, Any]:
        splits: dict[str, Any] = {name: self.file(task, name) for name in _SPLITS}
        return eccdnamamba.finetune(output=folder, seed=seed, force=True, **splits, **settings)

    def untrained(self, task: str, folder: Path, seed: int) -> dict[str, Any]:
        start = save_untrained(Path(f"{folder}-start"), eccdnamamba.BiMambaConfig.from_pretrained(BUNDLED), seed)
        return self.pretrained(task, folder, seed, model=start)

    def cnn(self, task: str, folder: Path, seed: int) -> dict[str, Any]:
        train, dev, test = (small.encode(self.circles(task, name), 1000) for name in _SPLITS)
        return {"test": small.train_and_score(small.cnn, train, dev, test, epochs=5, rate=1e-3, seed=seed)}


def tasks(runs: Runs, names: Sequence[str], models: Sequence[str]) -> None:
    def rows() -> Iterator[list[str]]:
        for task in names:
            for model in models:
                results = runs.each_seed(f"{task}-{model}", partial(getattr(runs, model), task))
                scores = {model: [result["test"] for result in results]}
                if model == "pretrained":
                    scores |= {name: [r["baselines"][name] for r in results] for name in results[0]["baselines"]}
                for name, values in scores.items():
                    minutes = _spread(results, "minutes") if name == model else ""
                    yield [f"`{task}`", name, *(_spread(values, metric) for metric in _FOUR), minutes]

    print_table(["task", "model", *_FOUR, "minutes"], rows())


def gue(runs: Runs) -> None:
    def rows() -> Iterator[list[str]]:
        for task in ("gue_prom_core_all", "gue_tf_0"):
            # A promoter has a direction; a factor binds either strand.
            results = runs.each_seed(task, partial(runs.pretrained, task, topology="linear", stranded="prom" in task))
            model, trees = [r["test"] for r in results], [r["baselines"]["k-mers"] for r in results]
            yield [f"`{task}`", _spread(model, "mcc"), _spread(trees, "mcc")]

    print_table(["task", "MCC", "MCC of k-mers"], rows())


def augmentation(runs: Runs) -> None:
    """Circles under 200 bp, alone or followed by a second lap."""
    short = [[c for c in runs.circles("authentic", name) if len(c.sequence) < 200] for name in ("train", "test")]
    print(f"\n{len(short[0]):,} training and {len(short[1]):,} test circles")

    def run(build: Callable[[int], Any], rate: float, laps: int, folder: Path, seed: int) -> dict[str, float]:
        train, test = (small.encode(circles, 200 * laps, laps) for circles in short)
        return small.train_and_score(build, train, None, test, epochs=3, rate=rate, seed=seed)

    def rows() -> Iterator[list[str]]:
        networks: list[Any] = [("CNN", small.cnn, 1e-3), ("MLP", small.mlp, 5e-3), ("Mamba", small.Mamba, 1e-3)]
        for name, build, rate in networks:
            results = (runs.each_seed(f"{name}-{laps}-laps", partial(run, build, rate, laps)) for laps in (1, 2))
            yield [name, *(_spread(scores, "f1") for scores in results)]

    print_table(["macro-F1", "one lap", "two laps"], rows())
