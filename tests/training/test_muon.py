import pytest
import torch
from safetensors.torch import load_file

import eccdnamamba
from eccdnamamba.training.muon import Muon, orthogonalised


@pytest.mark.parametrize("shape", [(40, 12), (12, 40), (1, 9)])
@pytest.mark.parametrize("scale", [1e-7, 1.0, 1e5])
def test_the_result_is_near_the_polar_factor_at_any_scale(shape, scale):
    matrices = scale * torch.randn(5, *shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices.double(), full_matrices=False)
    turned = left.mT @ orthogonalised(matrices).double() @ right.mT
    values = turned.diagonal(dim1=1, dim2=2)
    assert values.min() > 0.65 and values.max() < 1.25
    assert (turned - values.diag_embed()).abs().max() < 1e-4


def test_a_gradient_of_zero_gives_no_update():
    assert not orthogonalised(torch.zeros(1, 4, 6)).any()


def test_steps_agree_with_torchs_muon_and_adamw():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in [(48, 16), (16, 32), (48, 16), (20, 16)]]
    actual, expected = ([torch.nn.Parameter(weight.clone()) for weight in start] for _ in range(2))
    settings = {"lr": 0.01, "weight_decay": 0.1}
    optimizers = [
        Muon([{"params": actual[:3], "orthogonal": True}, {"params": actual[3:]}], **settings),
        torch.optim.Muon(expected[:3], adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW(expected[3:], **settings),
    ]
    for _ in range(6):
        for one, other in zip(actual, expected, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for before, one, other in zip(start[:3], actual, expected, strict=False):
        assert (one - other).norm() < 0.03 * (other - before).norm()  # torch's works in bfloat16
    assert torch.equal(actual[3], expected[3])


@pytest.mark.slow
def test_pretrain_gives_muon_the_blocks_projections_alone(tmp_path, labelled_table, tiny_model):
    for name in ("adamw", "muon"):  # the first step has a rate of 0, so both runs see the same gradients
        eccdnamamba.pretrain(labelled_table, tmp_path / name, model=tiny_model, max_steps=2, optimizer=name)
    adamw, muon = (load_file(tmp_path / name / "model.safetensors") for name in ("adamw", "muon"))
    differing = {name for name in adamw if not torch.equal(adamw[name], muon[name])}
    assert differing and differing == {name for name in adamw if name.endswith("_proj.weight")}
