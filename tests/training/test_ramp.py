"""`pretrain --ramp`, which brings the auxiliary losses in gradually."""

import numpy as np
import pytest
import torch

import eccdnamamba
from eccdnamamba.training.objectives.masking import IGNORED
from eccdnamamba.training.trainer import StepTrainer

RATE, WEIGHT = 0.5, 4


@pytest.fixture(scope="module")
def run(tmp_path_factory, labelled_table, tiny_model):
    """The model, objective and batches of a run of 8 steps, with a ramp over the first 4."""
    seen, step = {"batches": []}, StepTrainer.training_step

    def recorded(self, model, inputs, *rest):
        seen.update(network=self.network, objective=self.steps.objective)
        seen["batches"] += inputs["batches"]
        return step(self, model, inputs, *rest)

    options = {"structure": WEIGHT, "ramp": 0.5, "max_steps": 8, "batch_size": 16, "mask_rate": RATE}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(StepTrainer, "training_step", recorded)
        folder = tmp_path_factory.mktemp("ramp")
        eccdnamamba.pretrain(labelled_table, folder, dev=labelled_table, model=tiny_model, **options)
    return seen


def test_the_masked_circles_fall_from_all_to_half(run):
    def masked_circles(batch):
        circles = (batch["position_ids"][0] == 0).cumsum(0)
        return len(circles[batch["masked_ids"] != IGNORED].unique())

    assert [*map(masked_circles, run["batches"])] == [16, 14, 12, 10, 8, 8, 8, 8]


@torch.no_grad()
def test_the_auxiliary_loss_rises_from_nothing_and_the_masked_one_keeps_its_scale(run):
    network, objective = run["network"], run["objective"]
    for parameter in objective.parameters():
        parameter.zero_()  # so that an error is the target itself
    for batch, strength in zip(run["batches"], [0, 0.25, 0.5, 0.75, 1, 1, 1, 1], strict=True):
        ids, labels = batch["input_ids"], batch["masked_ids"]
        mean = network(ids, position_ids=batch["position_ids"], labels=labels[None]).loss
        masked = mean * (labels != IGNORED).sum() / (RATE * (1 - strength / 2) * ids.numel())
        squares = np.concatenate([batch[name].square().sum(0) for name in ("token_targets", "circle_targets")])
        auxiliary = squares @ objective.error_weights / ids.numel()
        assert float(objective(network, **batch)) == pytest.approx(float(masked) + strength * auxiliary, rel=1e-5)
