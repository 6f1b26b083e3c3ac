"""numba kernels for the convolution, the scan and the norm, forward and backward.

Arrays are float32 with contiguous rows, and widths are multiples of `LANES`. An array with no rows stands for an
absent one. Each sum has a fixed order, so results do not depend on the number of threads. The public functions are
only the parallel loops; `compiler_eccdnamamba.py` compiles them on first use.
"""

import numpy as np

from .simd_eccdnamamba import LANES, Vector, inlined, inner, item, load, prefetch, sigmoid, splat, store, total

try:  # transformers would otherwise make numba a requirement of the Hub files
    from numba import prange
except ImportError:  # the caller falls back to plain torch
    raise

Array = np.ndarray
_LINE = 16  # floats in a cache line
_FORGOTTEN = 2e-9  # a decay that leaves less of a state than float32 can show
BLOCK = 64  # tokens in a unit of work, and between the scan's saved states


@inlined
def _add(array: Array, row: int, column: int, value: Vector) -> None:
    store(array, row, column, load(array, row, column) + value)


@inlined
def _dot(a: Array, b: Array, row: int) -> float:
    sums = splat(0)
    for j in range(0, a.shape[1], LANES):
        sums += load(a, row, j) * load(b, row, j)
    return total(sums)


@inlined
def _silu_slope(x: Vector, sigmoid_x: Vector) -> Vector:
    return sigmoid_x * (1 + x * (1 - sigmoid_x))


@inner
def _copy(target: Array, source: Array) -> None:
    for i in range(source.shape[0]):
        for j in range(0, source.shape[1], LANES):
            store(target, i, j, load(source, i, j))


@inner
def _buffer(rows: int, columns: int) -> Array:
    """Zeros that start on a cache line."""
    memory = np.empty((rows + 1, columns), np.float32)
    skip = -np.intp(memory.ctypes.data) % 64 // 4
    aligned = memory.ravel()[skip : skip + rows * columns].reshape(rows, columns)
    for i in range(rows):
        for j in range(0, columns, LANES):
            store(aligned, i, j, splat(0))
    return aligned


# The convolution. `lags` is (K - 1, ..., 0); as a tuple, its length is known at compile
# time. taps: (K + 1, channels), the bias last. history: (R * (K - 1), channels). rows, positions: (T,).


@inlined
def _filtered(x: Array, taps: Array, lags: tuple, history: Array, row: int, position: int, t: int, c: int) -> Vector:
    value = load(taps, len(lags), c)
    for k in range(len(lags)):
        if lags[k] <= position:
            value += load(taps, k, c) * load(x, t - lags[k], c)
        elif len(history):
            value += load(taps, k, c) * load(history, row * lags[0] + position + k, c)
    return value


def convolve_forward(
    x: Array, taps: Array, lags: tuple, history: Array, rows: Array, positions: Array, y: Array
) -> None:
    for t in prange(len(x)):
        row, position = rows[t], positions[t]
        for c in range(0, x.shape[1], LANES):
            value = _filtered(x, taps, lags, history, row, position, np.intp(t), c)
            store(y, t, c, value * sigmoid(value))


def convolve_backward(
    x: Array, taps: Array, lags: tuple, history: Array, rows: Array, positions: Array,
    dy: Array, dx: Array, dtaps: Array, dhistory: Array,
) -> None:  # fmt: skip
    """dtaps: (blocks, K + 1, channels), still to be summed. A block owns the terms whose source it holds."""
    for block in prange(len(dtaps)):
        low, high = block * BLOCK, min(len(x), (block + 1) * BLOCK)
        sums = _buffer(len(taps), x.shape[1])
        for t in range(low, min(len(x), high + lags[0])):
            row, position = rows[t], positions[t]
            for c in range(0, x.shape[1], LANES):
                value = _filtered(x, taps, lags, history, row, position, t, c)
                dvalue = load(dy, t, c) * _silu_slope(value, sigmoid(value))
                if t < high:
                    _add(sums, len(lags), c, dvalue)
                    store(dx, t, c, splat(0))
                for k in range(len(lags)):
                    if lags[k] <= position:
                        if low <= t - lags[k] < high:
                            _add(sums, k, c, dvalue * load(x, t - lags[k], c))
                            _add(dx, t - lags[k], c, dvalue * load(taps, k, c))
                    elif len(history) and low <= t - position < high:  # a history goes with its row's first token
                        source = row * lags[0] + position + k
                        _add(sums, k, c, dvalue * load(history, source, c))
                        _add(dhistory, source, c, dvalue * load(taps, k, c))
        _copy(dtaps[block], sums)


# A state is read and written for four tokens and two vectors' columns at a time. That makes eight independent sums,
# which fit in AVX2's registers and keep its multipliers busy. The last of an odd number of vectors is done twice over.


@inlined
def _four(first: int, left: int, step: int) -> tuple:
    """Four tokens from `first`, of which `left` exist. The last stands in for any past the end."""
    return first, first + min(1, left - 1) * step, first + min(2, left - 1) * step, first + min(3, left - 1) * step


@inlined
def _items(array: Array, tokens: tuple, column: int) -> tuple:
    t0, t1, t2, t3 = tokens
    return item(array, t0, column), item(array, t1, column), item(array, t2, column), item(array, t3, column)


@inlined
def _loads(array: Array, tokens: tuple, column: int) -> tuple:
    t0, t1, t2, t3 = tokens
    return load(array, t0, column), load(array, t1, column), load(array, t2, column), load(array, t3, column)


@inlined
def _existing(values: tuple, left: int, filler: int) -> tuple:
    (v0, v1, v2, v3), past = values, np.float32(filler)
    return v0, v1 if left > 1 else past, v2 if left > 2 else past, v3 if left > 3 else past


@inlined
def _prefetch_next(array: Array, tokens: tuple, step: int) -> None:
    """Fetch the next four tokens' rows, which lie too far apart for the processor to foresee."""
    for j in range(0, array.shape[1], _LINE):
        for t in tokens:
            prefetch(array, t + 4 * step, j)


@inlined
def _read(S: Array, queries: Array, tokens: tuple, reads: Array) -> None:
    """`reads[k] = queries[tokens[k]] S`"""
    for left in range(0, S.shape[1], 2 * LANES):
        right = min(left + LANES, S.shape[1] - LANES)
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0)
        for i in range(S.shape[0]):
            a, b, (q0, q1, q2, q3) = load(S, i, left), load(S, i, right), _items(queries, tokens, i)
            a0, b0, a1, b1 = a0 + q0 * a, b0 + q0 * b, a1 + q1 * a, b1 + q1 * b
            a2, b2, a3, b3 = a2 + q2 * a, b2 + q2 * b, a3 + q3 * a, b3 + q3 * b
        for k in range(4):
            store(reads, k, left, (a0, a1, a2, a3)[k])
            store(reads, k, right, (b0, b1, b2, b3)[k])


@inlined
def _write(S: Array, kept: float, weights: tuple, keys: Array, values: Array, tokens: tuple) -> None:
    """`S = kept S + the sum of weights[k] keys[tokens[k]] values[tokens[k]]ᵀ`"""
    w0, w1, w2, w3 = weights
    for left in range(0, S.shape[1], 2 * LANES):
        right = min(left + LANES, S.shape[1] - LANES)
        (a0, a1, a2, a3), (b0, b1, b2, b3) = _loads(values, tokens, left), _loads(values, tokens, right)
        a0, a1, a2, a3, b0, b1, b2, b3 = w0 * a0, w1 * a1, w2 * a2, w3 * a3, w0 * b0, w1 * b1, w2 * b2, w3 * b3
        for i in range(S.shape[0]):
            a, b, (k0, k1, k2, k3) = load(S, i, left), load(S, i, right), _items(keys, tokens, i)
            store(S, i, left, kept * a + k0 * a0 + k1 * a1 + k2 * a2 + k3 * a3)
            store(S, i, right, kept * b + k0 * b0 + k1 * b1 + k2 * b2 + k3 * b3)


# The scan. Each task is one head of one row, and the tasks are cut into `parts` runs, one for each thread.
# x, y: (T, H * P). dt, decay: (T, H). States: (H, N, P), the transpose of torch's, as the forward pass uses them.
# If the rows are `circular`, each starts from its periodic state.


@inlined
def _both(decay: np.float32, other: np.float32) -> np.float32:
    """Two decays in a row, stopped above the denormal numbers, which are slow."""
    return max(decay * other, np.float32(1e-18))


@inlined
def _matches(queries: Array, keys: Array, tokens: tuple) -> tuple:
    """`queries[t] · keys[s]` for each token s before t."""
    m10 = m20 = m21 = m30 = m31 = m32 = splat(0)
    for j in range(0, keys.shape[1], LANES):
        (_, q1, q2, q3), (k0, k1, k2, _) = _loads(queries, tokens, j), _loads(keys, tokens, j)
        m10, m20, m21 = m10 + q1 * k0, m20 + q2 * k0, m21 + q2 * k1
        m30, m31, m32 = m30 + q3 * k0, m31 + q3 * k1, m32 + q3 * k2
    return total(m10), total(m20), total(m21), total(m30), total(m31), total(m32)


@inner
def _recur(
    S: Array, decay: Array, gain: Array, keys: Array, values: Array, queries: Array, out: Array, first: int, last: int
) -> None:
    """For t from `first` to `last`: `S *= decay[t]; out[t] = queries[t] S; S += gain[t] keys[t] values[t]ᵀ`.

    It runs in either direction. The scan is this once, and its gradients are this three more times with the roles
    exchanged. Callers add a token's effect on its own output; kept apart, it cannot drown the much smaller gradient of
    a strong decay.
    """
    step = 1 if last >= first else -1
    count, reads = (last - first) * step + 1, _buffer(4, S.shape[1])
    for done in range(0, count, 4):
        # A step past the end leaves S alone, and its output is overwritten.
        t0, t1, t2, t3 = tokens = _four(first + done * step, count - done, step)
        a0, a1, a2, a3 = _existing(_items(decay, tokens, 0), count - done, 1)
        g0, g1, g2, g3 = _existing(_items(gain, tokens, 0), count - done, 0)
        a01, a12, a23 = _both(a0, a1), _both(a1, a2), _both(a2, a3)  # the decay over the steps from one to another
        a02, a13, a03 = _both(a01, a2), _both(a1, a23), _both(a01, a23)
        weights = w0, w1, w2, _ = a13 * g0, a23 * g1, a3 * g2, g3
        m10, m20, m21, m30, m31, m32 = _matches(queries, keys, tokens)
        m10, m20, m21, m30, m31, m32 = m10 * a1 * g0, m20 * a12 * g0, m21 * a2 * g1, m30 * w0, m31 * w1, m32 * w2
        _prefetch_next(keys, tokens, step)
        _prefetch_next(values, tokens, step)
        _prefetch_next(queries, tokens, step)
        _prefetch_next(out, tokens, step)
        _read(S, queries, tokens, reads)
        for j in range(0, S.shape[1], LANES):
            (y0, y1, y2, y3), (v0, v1, v2, _) = _loads(reads, (0, 1, 2, 3), j), _loads(values, tokens, j)
            store(out, t3, j, a03 * y3 + m30 * v0 + m31 * v1 + m32 * v2)
            store(out, t2, j, a02 * y2 + m20 * v0 + m21 * v1)
            store(out, t1, j, a01 * y1 + m10 * v0)
            store(out, t0, j, a0 * y0)
        _write(S, a03, weights, keys, values, tokens)
        if done % BLOCK == BLOCK - 4:
            # Round a state that has faded away to zero, or it would stay among the slow denormal numbers.
            for i in range(S.shape[0]):
                for j in range(0, S.shape[1], LANES):
                    store(S, i, j, load(S, i, j) + 1e-20 - 1e-20)


@inner
def _lap(S: Array, decay: Array, gain: Array, keys: Array, values: Array, first: int, last: int, share: float) -> None:
    """Adds `gain[t] keys[t] values[t]ᵀ / share` to S for t from `first` to `last`, decayed by the tokens before it.

    From a ring's last token to its first, this is its periodic state. The other way, it is that state's gradient.
    """
    step = 1 if last >= first else -1
    count, kept, scale = (last - first) * step + 1, np.float32(1), np.float32(1 / share)
    for done in range(0, count, 4):
        tokens = _four(first + done * step, count - done, step)
        (a0, a1, a2, a3), (g0, g1, g2, g3) = (
            _items(decay, tokens, 0),
            _existing(_items(gain, tokens, 0), count - done, 0),
        )
        k1, k2, k3 = _both(kept, a0), _both(kept, _both(a0, a1)), _both(_both(kept, a0), _both(a1, a2))
        _prefetch_next(values, tokens, step)
        _write(S, 1, (scale * kept * g0, scale * k1 * g1, scale * k2 * g2, scale * k3 * g3), keys, values, tokens)
        kept = k3 * a3
        if kept < _FORGOTTEN:
            break


@inner
def _forgotten_share(dt: Array, A: float, start: int, end: int) -> float:
    """`1 - ` the decay over a lap."""
    steps = 0.0
    for t in range(start, end):
        steps += item(dt, t, 0)
    return max(-np.expm1(steps * A), 1e-20)


@inner
def _transposed(S: Array) -> Array:
    turned = _buffer(S.shape[1], S.shape[0])
    for i in range(S.shape[1]):
        for j in range(S.shape[0]):
            turned[i, j] = item(S, j, i)
    return turned


@inner
def _head(array: Array, head: int, heads: int) -> Array:
    width = array.shape[1] // heads
    return array[:, head * width : (head + 1) * width]


@inner
def _first_task(offsets: Array, heads: int, part: int, parts: int) -> int:
    """Runs hold equal numbers of tokens, in order, so that each thread finds its rows in its own cache."""
    place, row = offsets[-1] * heads * part // parts, 0
    while row < len(offsets) - 2 and offsets[row + 1] * heads <= place:
        row += 1
    return row * heads + (place - offsets[row] * heads) // (offsets[row + 1] - offsets[row])


def scan_forward(
    x: Array, dt: Array, decay: Array, A: Array, B: Array, C: Array, D: Array, initial: Array, offsets: Array,
    circular: bool, parts: int, y: Array, final: Array,
) -> None:  # fmt: skip
    H = len(D)
    for part in prange(parts):
        share = np.intp(part)
        for task in range(_first_task(offsets, H, share, parts), _first_task(offsets, H, share + 1, parts)):
            row, h = divmod(task, H)
            start, end = offsets[row], offsets[row + 1]
            xs, ys, S = _head(x, h, H), _head(y, h, H), _buffer(B.shape[1], x.shape[1] // H)
            decays, steps = _head(decay, h, H), _head(dt, h, H)
            if circular:
                _lap(S, decays, steps, B, xs, end - 1, start, _forgotten_share(steps, A[h], start, end))
            elif row == 0 and len(initial):
                _copy(S, initial[h])
            for low in range(start, end, BLOCK):
                high = min(low + BLOCK, end)
                _recur(S, decays, steps, B, xs, C, ys, low, high - 1)
                for t in range(low, high):
                    direct = D[h] + item(dt, t, h) * _dot(B, C, t)
                    for j in range(0, xs.shape[1], LANES):
                        _add(ys, t, j, direct * load(xs, t, j))
            if end == len(x) and len(final):
                _copy(final[h], S)


def scan_backward(
    x: Array, dt: Array, decay: Array, A: Array, B: Array, C: Array, D: Array, initial: Array, offsets: Array,
    circular: bool, parts: int, following: Array, ones: Array, dy: Array, dfinal: Array,
    dx: Array, ddt: Array, dlog_decay: Array, dB: Array, dC: Array, dD: Array, dinitial: Array,
) -> None:  # fmt: skip
    """`following[t]` is `decay[t + 1]`, and 1 at a row's end. dB, dC: (T, H * N) and dD: (R, H), still to be summed."""
    H = len(D)
    N, P = initial.shape[1:]
    for part in prange(parts):
        share = np.intp(part)
        for task in range(_first_task(offsets, H, share, parts), _first_task(offsets, H, share + 1, parts)):
            row, h = divmod(task, H)
            start, end = offsets[row], offsets[row + 1]
            xs, dys, dxs, dBs, dCs = _head(x, h, H), _head(dy, h, H), _head(dx, h, H), _head(dB, h, H), _head(dC, h, H)
            after, blocks = _head(following, h, H), (end - start + BLOCK - 1) // BLOCK
            decays, steps = _head(decay, h, H), _head(dt, h, H)

            # 1. The states again, read with dy, give dC. Keep the one at the end of each block.
            S = _transposed(initial[h]) if row == 0 and len(initial) else _buffer(P, N)
            GT, saved = _buffer(N, P), _buffer(blocks * P, N)
            if circular:
                forgotten = _forgotten_share(steps, A[h], start, end)
                _lap(S, decays, steps, xs, B, end - 1, start, forgotten)
                _lap(GT, decays, decays, C, dys, start, end - 1, forgotten)
            elif end == len(x) and len(dfinal):
                _copy(GT, dfinal[h])
            for block in range(blocks):
                low = start + block * BLOCK
                _recur(S, decays, steps, xs, B, dys, dCs, low, min(low + BLOCK, end) - 1)
                _copy(saved[block * P : (block + 1) * P], S)

            # 2. The states' gradient G runs backwards. Read with x it gives dB; transposed and read with B, dx.
            G, dskip = _transposed(GT), 0.0
            for block in range(blocks - 1, -1, -1):
                low = start + block * BLOCK
                high = min(low + BLOCK, end)
                # 3. dlog_decay is a running sum of terms that nearly cancel, so each block restarts it exactly.
                running, S = 0.0, saved[block * P : (block + 1) * P]
                for p in range(P):
                    running += _dot(G, S, p) * item(after, high - 1, 0)
                _recur(G, after, ones, dys, C, xs, dBs, high - 1, low)
                _recur(GT, after, ones, C, dys, B, dxs, high - 1, low)
                for t in range(high - 1, low - 1, -1):
                    step, later, bc, xdy = item(dt, t, h), _dot(dxs, xs, t), _dot(B, C, t), _dot(xs, dys, t)
                    running += _dot(C, dCs, t) - step * later
                    ddt[t, h], dlog_decay[t, h] = later + bc * xdy, running
                    dskip += xdy
                    for j in range(0, P, LANES):
                        store(dxs, t, j, step * load(dxs, t, j) + (D[h] + step * bc) * load(dys, t, j))
                    for j in range(0, N, LANES):
                        store(dBs, t, j, step * (load(dBs, t, j) + xdy * load(C, t, j)))
                        _add(dCs, t, j, step * xdy * load(B, t, j))
            dD[row, h] = dskip
            if row == 0 and len(dinitial):
                for n in range(N):
                    for j in range(0, P, LANES):
                        store(dinitial[h], n, j, item(decay, start, h) * load(GT, n, j))


# RMSNorm of `x * silu(gate)`, or of `x`. Each task is a block of tokens. weight: (1, width). scale: (T,), 1 / RMS.


def norm_forward(x: Array, gate: Array, weight: Array, eps: float, y: Array, scale: Array) -> None:
    tokens, width = x.shape
    for block in prange((tokens + BLOCK - 1) // BLOCK):
        for t in range(block * BLOCK, min(tokens, (block + 1) * BLOCK)):
            squares = splat(0)
            for j in range(0, width, LANES):
                value = load(x, t, j)
                if len(gate):
                    value = value * load(gate, t, j) * sigmoid(load(gate, t, j))
                squares += value * value
                store(y, t, j, value * load(weight, 0, j))
            scale[t] = factor = np.float32(1) / np.sqrt(total(squares) / np.float32(width) + np.float32(eps))
            for j in range(0, width, LANES):
                store(y, t, j, load(y, t, j) * factor)


def norm_backward(
    x: Array, gate: Array, weight: Array, scale: Array, dy: Array, dx: Array, dgate: Array, dweight: Array
) -> None:
    """dweight: (blocks, width), still to be summed."""
    tokens, width = x.shape
    for block in prange(len(dweight)):
        for t in range(block * BLOCK, min(tokens, (block + 1) * BLOCK)):
            products, factor = splat(0), scale[t]
            for j in range(0, width, LANES):
                normed = load(x, t, j) * factor
                if len(gate):
                    opening = sigmoid(load(gate, t, j))
                    store(dgate, t, j, opening)  # kept, like `normed`, for the second pass
                    normed = normed * load(gate, t, j) * opening
                store(dx, t, j, normed)
                _add(dweight, block, j, load(dy, t, j) * normed)
                products += load(dy, t, j) * load(weight, 0, j) * normed
            mean = total(products) / np.float32(width)
            for j in range(0, width, LANES):
                dvalue = factor * (load(dy, t, j) * load(weight, 0, j) - mean * load(dx, t, j))
                if len(gate):
                    z, opening = load(gate, t, j), load(dgate, t, j)
                    store(dgate, t, j, dvalue * load(x, t, j) * _silu_slope(z, opening))
                    dvalue = dvalue * z * opening
                store(dx, t, j, dvalue)
