import random

import pytest
import torch
import torch.nn.functional as F
from reference import periodic_recurrence, recurrence
from support import relative_error

from eccdnamamba import BiMambaConfig
from eccdnamamba import backends_eccdnamamba as backends
from eccdnamamba.packing_eccdnamamba import Tile, TileSizes, plan_tiles

CPU = torch.device("cpu")
BACKENDS = {"torch": backends.TORCH, "numba": backends.numba_backend()}


def scan_inputs(lengths, H, P, N, step=0.1):
    T = sum(lengths)
    torch.manual_seed(T)
    x, B, C, initial = torch.randn(T, H, P), torch.randn(T, N), torch.randn(T, N), torch.randn(len(lengths), H, P, N)
    return [x, torch.rand(T, H) * step, -torch.rand(H) * 8 - 0.05, B, C, torch.randn(H), initial[0]]


def with_gradients(function, inputs, dtype):
    inputs = [value.to(dtype).detach().requires_grad_() for value in inputs]
    outputs = function(*inputs)
    generator = torch.Generator().manual_seed(1)
    loss = sum((output * torch.randn(output.shape, generator=generator)).sum() for output in outputs)
    return [*outputs, *torch.autograd.grad(loss, inputs)]


def assert_matches(function, expected_function, inputs, tolerance, loose=None):
    """`loose` is the place of an input whose gradient may be 30 times further off."""
    actual = with_gradients(function, inputs, torch.float32)
    expected = with_gradients(expected_function, inputs, torch.float64)
    for index, pair in enumerate(zip(actual, expected, strict=True)):
        allowed = 30 * tolerance if index - (len(actual) - len(inputs)) == loose else tolerance
        assert not pair[1].numel() or relative_error(*pair) < allowed, index


def assert_scan_matches(function, expected_function, lengths, shape, step):
    # Under strong decay the gradient of A is a small difference of large sums, which float32 knows less well.
    assert_matches(function, expected_function, scan_inputs(lengths, *shape, step), 1e-5, 2 if step > 1 else None)


@pytest.mark.parametrize(
    ("name", "shape"), [("torch", (3, 5, 7)), ("torch", (1, 1, 1)), ("numba", (3, 16, 48)), ("numba", (1, 48, 16))]
)
@pytest.mark.parametrize(
    ("lengths", "step"),
    [([1], 0.1), ([2, 1, 3], 0.1), ([31, 32, 33], 0.1), ([63, 64, 65, 129], 0.1), ([701], 0.002), ([150, 7], 3.0)],
)
def test_scan_and_all_its_gradients_match_the_recurrence(name, shape, lengths, step):
    def ours(*inputs):
        return BACKENDS[name].scan(*inputs[:6], Tile.of(lengths, CPU), inputs[6], True)

    def plain(x, dt, A, B, C, D, initial):
        starts = [initial, *[torch.zeros_like(initial)] * (len(lengths) - 1)]
        rows = zip(*(value.split(lengths) for value in (x, dt, B, C)), starts, strict=True)
        y, final = zip(*(recurrence(x, dt, A, B, C, D, h) for x, dt, B, C, h in rows), strict=True)
        return torch.cat(y), final[-1]

    assert_scan_matches(ours, plain, lengths, shape, step)


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("shape", [(3, 16, 48), (2, 48, 16)])
@pytest.mark.parametrize(
    ("lengths", "step"), [([1], 0.1), ([2, 1, 70, 3], 0.1), ([150, 7], 3.0), ([5, 90], 0.0002), ([300], 0.01)]
)
def test_a_ring_and_all_its_gradients_match_the_recurrence_from_its_fixed_point(name, shape, lengths, step):
    def ours(*inputs):
        return [BACKENDS[name].ring(*inputs, Tile.of(lengths, CPU, circular=True))]

    def plain(x, dt, A, B, C, D):
        rows = zip(*(value.split(lengths) for value in (x, dt, B, C)), strict=True)
        return [torch.cat([periodic_recurrence(x, dt, A, B, C, D) for x, dt, B, C in rows])]

    # A ring of one token hardly depends on dt, whose gradient is then a small difference of large terms.
    loose = 2 if step > 1 else 1 if lengths == [1] else None
    assert_matches(ours, plain, scan_inputs(lengths, *shape, step)[:6], 1e-5, loose)


@pytest.mark.parametrize(
    ("rows", "depth", "width"), [(64, 1, 1), (65, 128, 584), (197, 256, 128), (101, 300, 77), (600, 17, 130)]
)
def test_the_matrix_product_and_its_gradients_match_float64(rows, depth, width):
    torch.manual_seed(rows)
    inputs = [torch.randn(2, rows, 2 * depth)[..., ::2], torch.randn(width, depth), torch.randn(width)]
    fused, plain = (lambda *inputs, name=name: [BACKENDS[name].linear(*inputs)] for name in ("numba", "torch"))
    assert_matches(fused, plain, inputs, 2e-6)


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("taps", [2, 4])
@pytest.mark.parametrize("lengths", [[1], [1, 2, 60, 1, 1, 3, 70], [63, 2, 64]])
def test_convolution_matches_torch(name, taps, lengths):
    torch.manual_seed(0)
    inputs = [3 * torch.randn(sum(lengths), 48), torch.randn(48, taps), torch.randn(48)]

    def ours(x, weight, bias, history):
        return [BACKENDS[name].convolve(x, weight, bias, Tile.of(lengths, CPU), history.flatten(0, 1))]

    def plain(x, weight, bias, history):
        rows = [torch.cat(pair).T for pair in zip(history, x.split(lengths), strict=True)]
        return [F.silu(torch.cat([F.conv1d(row, weight[:, None], bias, groups=48).T for row in rows]))]

    assert_matches(ours, plain, [*inputs, torch.randn(len(lengths), taps - 1, 48)], 2e-6)


def test_fused_norm_matches_the_plain_one_for_extreme_gates_and_keeps_nan():
    torch.manual_seed(0)
    inputs = [torch.randn(131, 32), torch.randn(32), torch.randn(131, 32) * torch.logspace(-2, 3, 131)[:, None]]
    fused, plain = (lambda x, w, z, norm=BACKENDS[name].norm: [norm(x, w, 1e-5, z)] for name in ("numba", "torch"))
    assert_matches(fused, plain, inputs, 1e-5)
    inputs[2][5, 7] = torch.nan
    assert fused(*inputs)[0].isnan().any(1).nonzero().tolist() == [[5]]


def test_kernels_give_the_same_bits_on_any_number_of_threads():
    lengths, threads, results = [90, 3, 200], torch.get_num_threads(), []
    for count in (1, 2, 5):
        torch.set_num_threads(count)
        inputs = scan_inputs(lengths, 3, 16, 16)
        results.append(BACKENDS["numba"].scan(*inputs[:6], Tile.of(lengths, CPU), inputs[6], True))
        assert torch.get_num_threads() == count
    torch.set_num_threads(threads)
    assert all(torch.equal(a, b) for other in results[1:] for a, b in zip(results[0], other, strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_the_rows_in_order_within_their_size(seed):
    rng = random.Random(seed)
    lengths, size = [rng.choice([0, 1, 16, 17, rng.randint(1, 80)]) for _ in range(30)], rng.choice([1, 16, 50])
    lengths, rebuilt = [length for length in lengths if length], []
    for run in plan_tiles(lengths, TileSizes(size, 2 * size), CPU, circular=True):
        assert [tile.continues for tile in run] == [True] * (len(run) - 1) + [False]
        for tile in run:
            assert tile.circular == (len(run) == 1)
            assert 0 < tile.size <= (2 * size if tile.circular and len(tile.lengths) == 1 else size)
        rebuilt += run[0].lengths if len(run) == 1 else [sum(tile.size for tile in run)]
    assert rebuilt == lengths


def test_the_back_end_follows_device_shape_and_dtype(monkeypatch):
    def chosen(device="cpu", dtype=torch.float32, **shape):
        return backends.choose_backend(BiMambaConfig(**shape), torch.device(device), dtype).name

    assert [chosen(), chosen(state_size=8), chosen(dtype=torch.float64), chosen("mps")] == ["numba", *["torch"] * 3]
    monkeypatch.setenv("ECCDNAMAMBA_BACKEND", "torch")
    assert chosen() == "torch"
