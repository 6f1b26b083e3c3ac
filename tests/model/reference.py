"""The model again, one token at a time, from the paper's equations. It shares no code with the package."""

from functools import partial

import torch
import torch.nn.functional as F


def recurrence(x, dt, A, B, C, D, state):
    outputs = []
    for t in range(len(x)):
        state = (dt[t] * A).exp()[:, None, None] * state + (dt[t, :, None] * x[t])[..., None] * B[t]
        outputs.append(state @ C[t] + D[:, None] * x[t])
    return torch.stack(outputs), state


def periodic_recurrence(x, dt, A, B, C, D):
    """A lap is affine in each number of the state, so two trial laps give its fixed point."""
    lap, zero = partial(recurrence, x, dt, A, B, C, D), x.new_zeros(*x.shape[1:], B.shape[1])
    offset = lap(zero)[1]
    return lap(offset / (1 - (lap(zero + 1)[1] - offset)))[0]


def rms(x, weight, eps):
    return weight * x / (x.square().mean(-1, keepdim=True) + eps).sqrt()


def mixer(module, config, hidden):
    inner, N = config.inner_size, config.state_size
    z, xBC, dt = F.linear(hidden, module.in_proj.weight).split([inner, inner + 2 * N, config.num_heads], -1)
    gap, ring = config.conv_kernel - 1, config.topology == "ring"
    padded = xBC[torch.arange(-gap, len(xBC)) % len(xBC)].T if ring else F.pad(xBC.T, (gap, 0))
    x, B, C = F.silu(F.conv1d(padded, module.conv1d.weight, module.conv1d.bias, groups=len(padded)).T).split(
        [inner, N, N], -1
    )
    x = x.unflatten(1, (config.num_heads, -1))
    inputs = x, F.softplus(dt + module.dt_bias), -module.A_log.exp(), B, C, module.D
    y = periodic_recurrence(*inputs) if ring else recurrence(*inputs, x.new_zeros(*x.shape[1:], N))[0]
    return F.linear(
        rms(y.flatten(1) * F.silu(z), module.norm.weight, config.layer_norm_epsilon), module.out_proj.weight
    )


def stack(module, config, hidden):
    eps = config.layer_norm_epsilon
    for block in module.layers:
        hidden = hidden + mixer(block.mixer, config, rms(hidden, block.norm.weight, eps))
        if config.intermediate_size:
            value, gate = F.linear(rms(hidden, block.norm2.weight, eps), block.mlp.fc1.weight).chunk(2, -1)
            hidden = hidden + F.linear(value * F.silu(gate), block.mlp.fc2.weight)
    return rms(hidden, module.norm_f.weight, eps)


def encode(model, ids):
    """One row's fused states. Both stacks read the whole wrapped row, as in the paper."""
    config = model.config
    tail = ids[1 : 1 + config.wrap_tokens] if config.topology == "wrap" else ids[:0]
    hidden = model.embeddings.weight[torch.cat([ids, tail])]
    forward = stack(model.forward_stack, config, hidden)
    backward = stack(model.backward_stack, config, hidden.flip(0)).flip(0)
    return model.fusion(torch.cat([forward, backward], -1))[: len(ids)]


def scramble(model, seed=0):
    """Move every parameter off its initial value, so that zero biases and unit norms hide nothing."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += (0.3 if parameter.ndim == 1 else 0.05) * torch.randn(parameter.shape, generator=generator)
    return model.eval()
