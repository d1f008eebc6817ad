"""Single operations, each with right and faulty kernels, for `benchmarks.verification_trial`.

Most of the faults do not show on the inputs as they are given.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F


class Operation(NamedTuple):
    inputs: Callable  # From a function that makes normal values of a shape, to the arguments.
    reference: Callable
    right: dict
    wrong: dict


def wide(kernel):
    """As GPU kernels do: load into float32, and round once at the end."""

    def call(*args):
        dtype = next(each.dtype for each in args if torch.is_tensor(each) and each.is_floating_point())
        loaded = (each.float() if torch.is_tensor(each) and each.dtype == dtype else each for each in args)
        result = kernel(*loaded)
        return tuple(each.to(dtype) for each in result) if isinstance(result, tuple) else result.to(dtype)

    return call


def online_logsumexp(x, rescale=True):
    top, total = x[:, 0].detach(), 0
    for tile in x.split(32, -1):
        new = torch.maximum(top, tile.detach().amax(-1))
        total = total * ((top - new).exp() if rescale else 1) + (tile - new[:, None]).exp().sum(-1)
        top = new
    return top + total.log()


def stepwise_softmax(x):
    powers = (x - x.detach().amax(-1, keepdim=True)).exp()
    return powers / powers.sum(-1, keepdim=True)


def attention(q, k, v, mask, scale, shift=True):
    scores = (q @ k.mT * scale).masked_fill(~mask, -math.inf)
    powers = (scores - scores.amax(-1, keepdim=True).detach() if shift else scores).exp()
    return powers @ v / powers.sum(-1, keepdim=True)


def cross_entropy(logits, target, smoothing):
    picked = logits.gather(1, target[:, None])[:, 0]
    return logits.logsumexp(-1) - (1 - smoothing) * picked - smoothing * logits.mean(-1)


class StoringLookup(torch.autograd.Function):
    @staticmethod
    def forward(context, table, ids):
        context.ids, context.shape = ids, table.shape
        return table[ids]

    @staticmethod
    def backward(context, gradient):
        return gradient.new_zeros(context.shape).index_copy(0, context.ids, gradient), None


def adamw(p, g, m, v, lr, decay, step):
    m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
    return p * (1 - lr * decay) - lr * (m / (1 - 0.9**step)) / ((v / (1 - 0.99**step)).sqrt() + 1e-8), m, v


def adamw_fused(p, g, m, v, lr, decay, step):
    m, v = torch.lerp(m, g, 0.1), torch.lerp(v, g.square(), 0.01)
    update = m / (v.sqrt() / math.sqrt(1 - 0.99**step) + 1e-8) / (1 - 0.9**step)
    return p - lr * (update + decay * p), m, v


def rotated(x, offset, interleaved=False):
    angles = (torch.arange(x.shape[-2]) + offset)[:, None] * 0.7 ** torch.arange(x.shape[-1] // 2)
    a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def group_norm(x, weight, bias, groups=4):
    grouped = x.reshape(len(x), groups, -1)
    variance, mean = torch.var_mean(grouped, -1, correction=0, keepdim=True)
    return ((grouped - mean) * (variance + 1e-5).rsqrt()).reshape(x.shape) * weight[:, None] + bias[:, None]


def doubling_scan(x):
    for power in range((x.shape[-1] - 1).bit_length()):
        x = x + F.pad(x[..., : -(2**power)], (2**power, 0))
    return x


def into_one_buffer(kernel):
    buffers = {}

    def call(*args):
        result = kernel(*args)
        return buffers.setdefault(result.dtype, torch.empty_like(result)).detach().copy_(result)

    return call


def segment_mean(x, at):
    return torch.zeros_like(x).index_reduce(0, at, x, "mean", include_self=False)


def segment_mean_by_product(x, at):
    chosen = F.one_hot(at, len(x)).T.to(x.dtype)
    return chosen @ x / chosen.sum(-1, keepdim=True).clamp(min=1)


def capped(x, cap):
    return cap * torch.tanh(x / cap) if cap else x.clone()


def masked_mean(x, mask):
    return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def top_weights(logits):
    return logits.topk(4).values.softmax(-1)


FITTED = {
    "addmm": Operation(
        lambda randn: (randn(24, 40), randn(40, 56), randn(24, 56), 1.0, 0.0),
        lambda a, b, c, alpha, beta: torch.addmm(c, a, b, alpha=alpha, beta=beta),
        {
            "in float32": wide(lambda a, b, c, alpha, beta: alpha * (a @ b) + beta * c),
            "step by step": lambda a, b, c, alpha, beta: (alpha * a) @ b + beta * c,
        },
        {
            "no alpha": lambda a, b, c, alpha, beta: a @ b + beta * c,
            "no beta": lambda a, b, c, alpha, beta: alpha * (a @ b) + 0 * c,
        },
    ),
    "logsumexp": Operation(
        lambda randn: (randn(20, 100),),
        lambda x: x.logsumexp(-1),
        {"online": wide(online_logsumexp)},
        {
            "no maximum": wide(lambda x: x.exp().sum(-1).log()),
            "no rescaling": wide(lambda x: online_logsumexp(x, rescale=False)),
        },
    ),
    "softmax of small logits": Operation(
        lambda randn: (randn(12, 70) * 0.2,),
        lambda x: x.softmax(-1),
        {
            "step by step": stepwise_softmax,
            "through its logarithm": wide(lambda x: x.log_softmax(-1).exp()),
        },
        {
            "log2(e) as 1.4": wide(lambda x: (x * (1.4 * math.log(2))).softmax(-1)),
            "one maximum for all": wide(lambda x: F.normalize((x - x.max()).exp(), 1, -1, eps=0)),
        },
    ),
    "attention": Operation(
        lambda randn: (*(randn(2, 33, 16) for _ in "qkv"), torch.ones(2, 1, 33, dtype=torch.bool), 0.25),
        lambda q, k, v, mask, scale: F.scaled_dot_product_attention(q, k, v, mask, scale=scale),
        {"in float32": wide(attention), "step by step": attention},
        {
            "no maximum": wide(lambda *args: attention(*args, shift=False)),
            "no mask": wide(lambda q, k, v, mask, scale: attention(q, k, v, mask | True, scale)),
            "a fixed scale": wide(lambda q, k, v, mask, scale: attention(q, k, v, mask, 0.25)),
        },
    ),
    "cross entropy": Operation(
        lambda randn: (randn(16, 300), torch.randperm(300)[:16], 0.0),
        lambda x, target, smoothing: F.cross_entropy(x, target, reduction="none", label_smoothing=smoothing),
        {"in float32": wide(cross_entropy)},
        {
            "no smoothing": wide(lambda x, target, smoothing: cross_entropy(x, target, 0)),
            "the logarithm of a softmax": wide(
                lambda x, t, s: (
                    F.nll_loss(p := x.softmax(-1).log(), t, reduction="none") * (1 - s) - s * p.mean(-1)
                )
            ),
        },
    ),
    "index_add": Operation(
        lambda randn: (randn(50, 32), torch.randperm(50)[:30], randn(30, 32)),
        lambda x, at, rows: x.index_add(0, at, rows),
        {
            "as a product": wide(lambda x, at, rows: x + F.one_hot(at, len(x)).T.float() @ rows),
            "backwards": lambda x, at, rows: x.index_put((at.flip(0),), rows.flip(0), accumulate=True),
        },
        {"a store": lambda x, at, rows: x.index_copy(0, at, x[at] + rows)},
    ),
    "index_copy": Operation(
        lambda randn: (randn(50, 32), torch.randperm(50)[:30], randn(30, 32)),
        lambda x, at, rows: x.index_copy(0, at, rows),
        {"backwards": lambda x, at, rows: x.index_put((at.flip(0),), rows.flip(0))},
        {"without the last row": lambda x, at, rows: x.index_copy(0, at[:-1], rows[:-1])},
    ),
    "segment mean": Operation(
        lambda randn: (randn(30, 24), torch.randperm(30)),
        segment_mean,
        {"as a product": wide(segment_mean_by_product)},
        {"a sum": lambda x, at: torch.zeros_like(x).index_add(0, at, x)},
    ),
    "embedding's gradient": Operation(
        lambda randn: (randn(90, 48).requires_grad_(), torch.randperm(90)[:20]),
        lambda table, ids: F.embedding(ids, table),
        {"as a product": lambda table, ids: F.one_hot(ids, len(table)).to(table.dtype) @ table},
        {"a store": StoringLookup.apply},
    ),
    "AdamW": Operation(
        lambda randn: (randn(900), randn(900), randn(900) * 0.1, randn(900).square() + 0.1, 0.05, 0.0, 1),
        wide(adamw),
        {"fused": wide(adamw_fused), "step by step": adamw},
        {
            "no decay": wide(lambda p, g, m, v, lr, decay, step: adamw(p, g, m, v, lr, 0, step)),
            "always the first step": wide(lambda *args: adamw(*args[:-1], 1)),
        },
    ),
    "rotary embedding": Operation(
        lambda randn: (randn(3, 20, 32), 0),
        rotated,
        {"in float32": wide(rotated)},
        {
            "no offset": lambda x, offset: rotated(x, 0),
            "interleaved": lambda x, offset: rotated(x, offset, interleaved=True),
        },
    ),
    "GroupNorm": Operation(
        lambda randn: (randn(4, 16, 25), randn(16) * 0 + 1, randn(16).abs() * 0),
        lambda x, weight, bias: F.group_norm(x, 4, weight, bias),
        {"in float32": wide(group_norm), "step by step": group_norm},
        {
            "two groups": wide(lambda *args: group_norm(*args, groups=2)),
            "no bias": wide(lambda x, weight, bias: group_norm(x, weight, 0 * bias)),
        },
    ),
    "prefix sum": Operation(
        lambda randn: (randn(8, 200) * 0.1,),
        lambda x: x.cumsum(-1),
        {"by doubling": wide(doubling_scan)},
        {"into one buffer": into_one_buffer(wide(doubling_scan))},
    ),
    "masked mean": Operation(
        lambda randn: (randn(6, 16, 40), torch.ones(6, 16, dtype=torch.long)),
        masked_mean,
        {"as a product": wide(lambda x, mask: ((mask / mask.sum(1, keepdim=True))[:, None] @ x)[:, 0])},
        {
            "no mask": lambda x, mask: x.mean(1),
            "over the full length": lambda x, mask: (x * mask[..., None]).mean(1),
        },
    ),
    "soft cap": Operation(
        lambda randn: (randn(30, 64), 0.0),
        capped,
        {"by a sigmoid": wide(lambda x, cap: cap * (2 * (2 * x / cap).sigmoid() - 1) if cap else x + 0)},
        {
            "its input, if off": lambda x, cap: capped(x, cap) if cap else x,
            "no cap": lambda x, cap: x.clone(),
        },
    ),
    "LayerNorm of width 1": Operation(
        lambda randn: (randn(32, 1), randn(1) * 0 + 1, randn(1).abs() * 0),
        lambda x, weight, bias: F.layer_norm(x, (1,), weight, bias),
        {
            "in float32": wide(
                lambda x, w, b: (c := x - x.mean(-1, keepdim=True)) / (c * c + 1e-5).sqrt() * w + b
            )
        },
        {"no mean": wide(lambda x, w, b: F.rms_norm(x, (1,), w, 1e-5) + b)},
    ),
    "router": Operation(
        lambda randn: (randn(40, 16),),
        top_weights,
        {
            "renormalised": wide(
                lambda x: F.normalize(x.sort(stable=True).values.flip(-1).softmax(-1)[:, :4], 1)
            )
        },
        {"not renormalised": wide(lambda x: x.softmax(-1).topk(4).values)},
    ),
    "Hardswish": Operation(
        lambda randn: (randn(30, 64) * 0.5,),
        F.hardswish,
        {"step by step": lambda x: x * (x + 3).clamp(0, 6) / 6},
        {"without its clamp": lambda x: x * (x + 3) / 6},
    ),
}
