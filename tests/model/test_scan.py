import random

import pytest
import torch
import torch.nn.functional as F
from reference import recurrence
from support import relative_error

from eccdnamamba import BiMambaConfig
from eccdnamamba import scan_eccdnamamba as scans
from eccdnamamba.packing_eccdnamamba import Tile, plan_tiles

CPU = torch.device("cpu")
BACKENDS = {"torch": scans.TORCH, "numba": scans.numba_backend()}


def scan_inputs(lengths, H, P, N, step=0.1):
    T = sum(lengths)
    torch.manual_seed(T)
    x, B, C, initial = torch.randn(T, H, P), torch.randn(T, N), torch.randn(T, N), torch.randn(len(lengths), H, P, N)
    return [x, torch.rand(T, H) * step, -torch.rand(H) * 8 - 0.05, B, C, torch.randn(H), initial]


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
        return BACKENDS[name].scan(*inputs[:6], Tile(lengths, CPU), inputs[6], True)

    def plain(x, dt, A, B, C, D, initial):
        rows = zip(*(value.split(lengths) for value in (x, dt, B, C)), initial, strict=True)
        y, final = zip(*(recurrence(x, dt, A, B, C, D, h) for x, dt, B, C, h in rows), strict=True)
        return torch.cat(y), torch.stack(final)

    assert_scan_matches(ours, plain, lengths, shape, step)


@pytest.mark.parametrize("name", BACKENDS)
def test_the_states_give_a_circle_its_periodic_start(name):
    x, dt, A, B, C, D, _ = scan_inputs([40], 2, 16, 16)
    scan, tile = BACKENDS[name].scan, Tile([40], CPU)
    periodic = scan(x, dt, A, B, C, D, tile, None, True)[1] / -(dt.sum(0) * A).expm1()[:, None, None]
    assert relative_error(scan(x, dt, A, B, C, D, tile, periodic, True)[1], periodic) < 1e-5


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("shape", [(3, 16, 48), (2, 48, 16)])
@pytest.mark.parametrize(("lengths", "step"), [([1], 0.1), ([2, 1, 70, 3], 0.1), ([150, 7], 3.0)])
def test_adding_a_start_afterwards_matches_the_recurrence_from_it(name, shape, lengths, step):
    backend, tile = BACKENDS[name], Tile(lengths, CPU)

    def ours(x, dt, A, B, C, D, initial):
        y = backend.scan(x, dt, A, B, C, D, tile)[0]
        return [backend.add_start(y, C, scans.running_sums(dt * A, tile), initial, tile)]

    def plain(x, dt, A, B, C, D, initial):
        rows = zip(*(value.split(lengths) for value in (x, dt, B, C)), initial, strict=True)
        return [torch.cat([recurrence(x, dt, A, B, C, D, h)[0] for x, dt, B, C, h in rows])]

    assert_scan_matches(ours, plain, lengths, shape, step)


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("taps", [2, 4])
@pytest.mark.parametrize("lengths", [[1], [1, 2, 60, 1, 1, 3, 70], [63, 2, 64]])
def test_convolution_matches_torch(name, taps, lengths):
    torch.manual_seed(0)
    inputs = [3 * torch.randn(sum(lengths), 48), torch.randn(48, taps), torch.randn(48)]

    def ours(x, weight, bias, history):
        return [BACKENDS[name].convolve(x, weight, bias, Tile(lengths, CPU), history)]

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
        results.append(BACKENDS["numba"].scan(*inputs[:6], Tile(lengths, CPU), inputs[6], True))
        assert torch.get_num_threads() == count
    torch.set_num_threads(threads)
    assert all(torch.equal(a, b) for other in results[1:] for a, b in zip(results[0], other, strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_the_rows_in_order_within_their_size(seed):
    rng = random.Random(seed)
    lengths, size = [rng.choice([0, 1, 16, 17, rng.randint(1, 80)]) for _ in range(30)], rng.choice([1, 16, 50])
    rebuilt, continued = [], False
    for tile in plan_tiles(lengths, size, CPU):
        assert 0 < sum(tile.lengths) <= size
        assert len(tile.lengths) == 1 or not (tile.continues or continued)
        rebuilt += [rebuilt.pop() + tile.lengths[0]] if continued else tile.lengths
        continued = tile.continues
    assert rebuilt == [length for length in lengths if length]


def test_the_back_end_follows_device_shape_and_dtype(monkeypatch):
    def chosen(device="cpu", dtype=torch.float32, **shape):
        return scans.choose_backend(BiMambaConfig(**shape), torch.device(device), dtype).name

    assert [chosen(), chosen(state_size=8), chosen(dtype=torch.float64), chosen("mps")] == ["numba", *["torch"] * 3]
    monkeypatch.setenv("ECCDNAMAMBA_BACKEND", "torch")
    assert chosen() == "torch"
