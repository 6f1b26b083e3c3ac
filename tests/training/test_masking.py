import numpy as np
import pytest

from eccdnamamba.data.batching import token_batches
from eccdnamamba.training.objectives.masking import IGNORED, Masker

MASKER = Masker(mask_id=3, special_ids=[0, 1, 2, 3], vocab_size=4096)


@pytest.mark.parametrize("length", [7, 100, 40_000])
@pytest.mark.slow
def test_rate_span_and_fates(length):
    rng = np.random.default_rng(0)
    ids = np.concatenate([[1], rng.integers(4, 4096, length), [0]])
    inputs, labels = map(np.concatenate, zip(*(MASKER.spans(ids, rng) for _ in range(160_000 // length)), strict=True))
    original, chosen = np.resize(ids, len(inputs)), labels != IGNORED
    assert chosen.sum() / (original > 3).sum() == pytest.approx(0.15, abs=0.002)
    if length >= 100:
        assert chosen.sum() / (np.diff(chosen.astype(int)) == 1).sum() == pytest.approx(3, abs=0.05)
    assert (labels[chosen] == original[chosen]).all() and (inputs[~chosen] == original[~chosen]).all()
    assert (inputs[chosen] == 3).mean() == pytest.approx(0.8, abs=0.02)
    assert (inputs[chosen] == labels[chosen]).mean() == pytest.approx(0.1, abs=0.02)
    assert (original[chosen] > 3).all() and (inputs[chosen] >= 3).all()


@pytest.mark.parametrize("seed", range(30))
def test_no_special_token_is_touched_at_any_rate(seed):
    rng = np.random.default_rng(seed)
    ids = rng.integers(0, 8, rng.integers(1, 40))
    masker = Masker(3, [0, 1, 2, 3], 8, rate=rng.uniform(0.01, 0.99), mean_span=rng.uniform(1, 6))
    for inputs, labels in (masker.spans(ids, rng), masker.single_tokens(ids, rng)):
        assert (inputs[ids < 4] == ids[ids < 4]).all() and (labels[ids < 4] == IGNORED).all()
        assert (inputs[labels != IGNORED] >= 3).all()


@pytest.mark.parametrize("world_size", [1, 2, 5])
def test_batches_keep_the_budget_and_share_every_row_once(world_size):
    rows = [np.zeros(int(length) + 1) for length in np.random.default_rng(0).lognormal(4, 1, 300)]
    shares = [list(token_batches(rows, 500, rank, world_size)) for rank in range(world_size)]
    batches = [batch for mine in shares for batch in mine]
    assert sorted(index for batch in batches for index in batch) == list(range(300))
    assert all(len(batch) == 1 or sum(len(rows[i]) for i in batch) <= 500 for batch in batches)
    loads = [sum(len(rows[i]) for batch in mine for i in batch) for mine in shares]
    assert max(loads) < 1.02 * min(loads)
