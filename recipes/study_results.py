"""Why the bundled classifier does worse on other studies, and whether another head would do better."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from hairpin_results import pairing_scores
from repeats import repeated_shares, tandem_share
from sklearn.metrics import roc_auc_score
from studies import OWN, STUDIES, Studies
from tables import print_table

import eccdnamamba
from eccdnamamba import BiMambaForSequenceClassification, Circle, LoadedModel
from eccdnamamba.data.pseudo_circles import PSEUDO_LABEL
from eccdnamamba.inference.batches import run_network
from eccdnamamba.inference.checkpoint import checksum
from eccdnamamba.prediction_eccdnamamba import describe_sequence
from eccdnamamba.training.modes import fit_probe

_MOLLERS = ("Muscle", "Leukocytes")  # the samples of our own data set that come from that study
_REPEATED, _TANDEM = 0.1, 0.25
_FEWEST_PAIRS, _SEEDS, _PROBE_RATE = 30, 3, 3e-3


@cache
def _model() -> LoadedModel:
    return eccdnamamba.load("authentic", device="cpu")


def cache_path(circles: Sequence[Circle], output: Path) -> Path:
    key = checksum(_model().network.base_model) + " ".join(circle.sequence for circle in circles)
    return output / f"embeddings-{hashlib.sha256(key.encode()).hexdigest()[:12]}.npy"


@torch.no_grad()
def _features(circles: Sequence[Circle], output: Path) -> torch.Tensor:
    """(strands, circles, width). They are kept in `output`."""
    if not (path := cache_path(circles, output)).exists():
        model, strands = _model(), _model().encoder([circle.sequence for circle in circles])
        output.mkdir(parents=True, exist_ok=True)
        np.save(path, np.stack([run_network(model.network.base_model, rows, model.runtime, None) for rows in strands]))
    return torch.from_numpy(np.load(path))


@torch.no_grad()
def _scores(head: torch.nn.Module, features: torch.Tensor) -> np.ndarray:
    return head(features).mean(0).softmax(1)[:, 0].numpy()


def _auroc(values: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> float:
    """`values` are of each circle and then its control, and `chosen` picks pairs."""
    pairs = values.reshape(-1, 2)[chosen]
    return float(roc_auc_score(np.tile([1, 0], len(pairs)), pairs.ravel()))


def _column(circles: list[Circle], scores: np.ndarray, repeated: np.ndarray) -> dict[str, str]:
    calls = circles[::2]
    length, gc, _ = np.array([describe_sequence(call.sequence) for call in calls]).T
    in_repeat = repeated.reshape(-1, 2) > _REPEATED
    in_tandem = np.array([tandem_share(circle.sequence) for circle in circles]).reshape(-1, 2) > _TANDEM
    subsets = {
        "all calls": length > 0,
        "under 200 bp": length < 200,
        "200 to 399 bp": (length >= 200) & (length < 400),
        "400 to 999 bp": (length >= 400) & (length < 1000),
        "1 kb or more": length >= 1000,
        "GC under 45%": gc < 0.45,
        "GC of 45% or more": gc >= 0.45,
        "20 or more split reads": np.array([float(call.columns.get("split_reads", 0)) >= 20 for call in calls]),
        "no repeat in call or control": ~(in_repeat | in_tandem).any(1),
        "muscle and leukocytes": np.isin([call.sample for call in calls], _MOLLERS),
    }
    energy = np.array([pairing_scores(circle.sequence)[1] for circle in circles])
    return {
        "median length, and GC": f"{np.median(length):.0f} bp, {np.median(gc):.0%}",
        "calls and controls in a repeat": "{:.0%}, {:.0%}".format(*in_repeat.mean(0)),
        "calls and controls in a tandem repeat": "{:.1%}, {:.1%}".format(*in_tandem.mean(0)),
        "AUROC of folding energy alone": f"{_auroc(energy):.2f}",
        "the same, with no repeat": f"{_auroc(energy, subsets['no repeat in call or control']):.2f}",
        **{
            name: f"{_auroc(scores, chosen):.2f} ({chosen.sum():,})" if chosen.sum() >= _FEWEST_PAIRS else ""
            for name, chosen in subsets.items()
        },
    }


def differences(studies: Studies, output: Path) -> None:
    sets = {name: studies.with_controls(name) for name in (OWN, *STUDIES)}
    shares = repeated_shares([circle.sequence for circles in sets.values() for circle in circles], studies.genome)
    columns = [
        _column(circles, _scores(_model().network.classifier, _features(circles, output)), repeated)
        for circles, repeated in zip(
            sets.values(), np.split(shares, np.cumsum([*map(len, sets.values())])[:-1]), strict=True
        )
    ]
    print_table(["", *sets], ([row, *(column[row] for column in columns)] for row in columns[0]))


def _paired(circles: list[Circle], output: Path) -> tuple[list[Circle], torch.Tensor]:
    """A split's calls, and the features of each call and then its control, whose id is the call's with a `p`."""
    places = {circle.id: index for index, circle in enumerate(circles)}
    calls = [circle for circle in circles if circle.label != PSEUDO_LABEL]
    return calls, _features(circles, output)[:, [places[call.id + end] for call in calls for end in ("", "p")]]


def _balanced(groups: np.ndarray) -> np.ndarray:
    """As many pairs as there are, drawn so that each group counts equally."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.random.default_rng(0).choice(len(groups), len(groups), p=1 / sizes[group] / len(sizes))


def _trained_head(train: torch.Tensor, pairs: np.ndarray, dev: torch.Tensor, seed: int) -> torch.nn.Module:
    def score(logits: torch.Tensor) -> dict[str, float]:
        return {"loss": float(torch.nn.functional.cross_entropy(logits, torch.arange(len(logits)) % 2))}

    torch.manual_seed(seed)
    head, shown = BiMambaForSequenceClassification(_model().config).classifier, np.r_[2 * pairs, 2 * pairs + 1]
    fit_probe(head, train[:, shown], shown % 2, dev, score, _PROBE_RATE)
    return head


def heads(studies: Studies, output: Path) -> None:
    """Heads that weigh the training circles differently. Only the dev column may be used to choose one."""
    (calls, train), (_, dev) = (_paired(studies.labelled(split), output) for split in ("train", "dev"))
    scored = [dev, *(_features(studies.with_controls(name), output) for name in STUDIES)]
    length, gc, _ = np.array([describe_sequence(call.sequence) for call in calls]).T
    samples = np.array([call.sample for call in calls])
    variants = {
        "all circles, as bundled": np.arange(len(calls)),
        "half of them": np.arange(len(calls) // 2),
        "each sample counts equally": _balanced(samples),
        "each range of GC counts equally": _balanced(np.digitize(gc, [0.42, 0.5, 0.58])),
        "each range of length counts equally": _balanced(np.digitize(length, [200, 400, 1000])),
        "without muscle and leukocytes": np.flatnonzero(~np.isin(samples, _MOLLERS)),
    }

    def rows() -> Iterator[list[str]]:
        for name, pairs in variants.items():
            trained = [_trained_head(train, pairs, dev, seed) for seed in range(_SEEDS)]
            yield [name, *(f"{np.mean([_auroc(_scores(head, one)) for head in trained]):.3f}" for one in scored)]

    print_table(["trained on", "dev", *STUDIES], rows())
