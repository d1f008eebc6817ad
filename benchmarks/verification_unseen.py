"""Operations and a model that `kl.verify` was not fitted to, for `benchmarks.verification_trial`.

If a rule is changed because of one of them, move it to the fitted ones and write another.
"""

import math

import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.verification_operations import Operation, into_one_buffer, wide


def kl_divergence(student, teacher, temperature):
    log_p, log_q = ((each / temperature).log_softmax(-1) for each in (teacher, student))
    return (log_p.exp() * (log_p - log_q)).sum(-1)


def kl_by_logsumexp(student, teacher, temperature, logsumexp=torch.logsumexp):
    s, t = student / temperature, teacher / temperature
    return (t.softmax(-1) * (t - s)).sum(-1) - logsumexp(t, -1) + logsumexp(s, -1)


def huber(x, target, delta):
    distance = (x - target).abs()
    inner = distance.clamp(max=delta)
    return (0.5 * inner * inner + delta * (distance - inner)).mean(-1)


def shifted_sum(x, weight, bias):
    """A causal depthwise convolution."""
    padded, taps = F.pad(x, (weight.shape[-1] - 1, 0)), range(weight.shape[-1])
    return sum(padded[..., at : at + x.shape[-1]] * weight[:, at, None] for at in taps) + bias[:, None]


def sparse_product(values, rows, columns, dense, accumulate=True):
    terms = values[:, None] * dense[columns]
    return torch.zeros_like(dense).index_put((rows,), terms, accumulate=accumulate)


def recurrence(x, decay):
    state, states = 0, []
    for step in x.unbind(1):
        state = decay * state + step
        states.append(state)
    return torch.stack(states, 1)


def recurrence_as_product(x, decay):
    steps = torch.arange(x.shape[1])
    return (decay ** (steps[:, None] - steps).clamp(min=0).float()).tril() @ x


def add_and_norm(x, residual, weight, offset):
    total = x + residual
    return F.rms_norm(total, total.shape[-1:], eps=1e-6) * (offset + weight), total


def add_and_norm_by_hand(x, residual, weight, offset):
    total = x + residual
    scale = (total.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    return total * scale * (weight + offset), total


def cosine(a, b):
    return (a * b).sum(-1) * (a.square().sum(-1) * b.square().sum(-1)).rsqrt()


def pooled(x, stop=None):
    return x.unflatten(-1, (-1, 4))[..., :stop].sum(-1) / (stop or 4)


OPERATIONS = {
    "distillation loss": Operation(
        lambda randn: (randn(18, 120), randn(18, 120), 1.0),
        wide(kl_divergence),
        {"by logsumexp": wide(kl_by_logsumexp)},
        {
            "no temperature": wide(lambda s, t, temperature: kl_divergence(s, t, 1)),
            "no maximum": wide(lambda *args: kl_by_logsumexp(*args, lambda x, at: x.exp().sum(at).log())),
        },
    ),
    "Huber loss": Operation(
        lambda randn: (randn(40, 50), randn(40, 50), 1.0),
        lambda x, target, delta: F.huber_loss(x, target, "none", delta).mean(-1),
        {"in float32": wide(huber), "step by step": huber},
        {"smooth L1": wide(lambda x, target, delta: huber(x, target, delta) / delta)},
    ),
    "binary cross entropy": Operation(
        lambda randn: (randn(24, 48), randn(24, 48).sigmoid()),
        lambda x, target: F.binary_cross_entropy_with_logits(x, target, reduction="none").sum(-1),
        {"by softplus": wide(lambda x, target: (F.softplus(x) - x * target).sum(-1))},
        {
            "by a sigmoid": wide(
                lambda x, t: -(t * x.sigmoid().log() + (1 - t) * (1 - x.sigmoid()).log()).sum(-1)
            )
        },
    ),
    "depthwise convolution": Operation(
        lambda randn: (randn(2, 24, 40), randn(24, 4), randn(24)),
        lambda x, weight, bias: F.conv1d(F.pad(x, (3, 0)), weight[:, None], bias, groups=24),
        {"in float32": wide(shifted_sum), "step by step": shifted_sum},
        {"flipped": wide(lambda x, weight, bias: shifted_sum(x, weight.flip(-1), bias))},
    ),
    "sparse product": Operation(
        lambda randn: (randn(25), torch.randperm(40)[:25], torch.randint(40, (25,)), randn(40, 36)),
        lambda values, rows, columns, dense: (
            dense.new_zeros(40, 40).index_put((rows, columns), values, accumulate=True) @ dense
        ),
        {"in float32": wide(sparse_product), "step by step": sparse_product},
        {"a store": lambda *args: sparse_product(*args, accumulate=False)},
    ),
    "scatter_add along rows": Operation(
        lambda randn: (randn(12, 20), torch.rand(12, 32).argsort(-1)[:, :20]),
        lambda x, at: x.new_zeros(12, 32).scatter_add(1, at, x),
        {"as a product": wide(lambda x, at: (x[:, None] @ F.one_hot(at, 32).float())[:, 0])},
        {"a store": lambda x, at: x.new_zeros(12, 32).scatter(1, at, x)},
    ),
    "linear recurrence": Operation(
        lambda randn: (randn(3, 24, 20), 1.0),
        wide(recurrence),
        {"as a product": wide(recurrence_as_product)},
        {"no decay": wide(lambda x, decay: x.cumsum(1))},
    ),
    "add and RMSNorm": Operation(
        lambda randn: (randn(20, 128), randn(20, 128) * 0.1, 1 + randn(128) * 0.02, 0.0),
        add_and_norm,
        {"in float32": wide(add_and_norm_by_hand), "step by step": add_and_norm_by_hand},
        {"no offset": wide(lambda x, residual, weight, offset: add_and_norm(x, residual, weight, 0))},
    ),
    "cosine similarity": Operation(
        lambda randn: (randn(48, 64) * 0.05, randn(48, 64) * 0.05),
        lambda a, b: F.cosine_similarity(a, b, -1),
        {"in float32": wide(cosine)},
        {"without the last column": wide(lambda a, b: cosine(a[:, :-1], b[:, :-1]))},
    ),
    "Mish": Operation(
        lambda randn: (randn(30, 70) * 0.3,),
        F.mish,
        {
            "in float32": wide(lambda x: x * F.softplus(x).tanh()),
            "step by step": lambda x: x * F.softplus(x).tanh(),
        },
        {"a scaled SiLU": wide(lambda x: x * torch.sigmoid(1.33 * x + math.log(1.5)))},
    ),
    "average pooling": Operation(
        lambda randn: (randn(3, 10, 64),),
        lambda x: F.avg_pool1d(x, 4),
        {"in float32": wide(pooled), "step by step": pooled},
        {"of three": wide(lambda x: pooled(x, 3))},
    ),
    "transpose": Operation(
        lambda randn: (randn(33, 47),),
        lambda x: x.T.contiguous(),
        {"by columns": lambda x: torch.stack(x.unbind(1))},
        {"a view": lambda x: x.T, "into one buffer": into_one_buffer(lambda x: x.T.contiguous())},
    ),
}


class Mixer(nn.Module):
    """A block with a depthwise convolution, a norm by groups, and a softmax over the channels as its gate."""

    def __init__(self, width=32):
        super().__init__()
        self.norm, self.conv = nn.GroupNorm(4, width), nn.Conv1d(width, width, 5, padding=2, groups=width)
        self.up, self.act, self.down = nn.Linear(width, 80), nn.Hardswish(), nn.Linear(80, width)
        self.gate = nn.LogSoftmax(-1)

    def forward(self, x):
        hidden = self.conv(self.norm(x.mT)).mT
        return x + self.down(self.act(self.up(hidden))) * self.gate(hidden).exp() * 8


def group_norm_by_moments(m, x, last=None):
    grouped = x.float().reshape(len(x), m.num_groups, -1)
    mean, square = (each[..., :last].mean(-1, keepdim=True) for each in (grouped, grouped.square()))
    normed = ((grouped - mean) / (square - mean**2 + m.eps).sqrt()).reshape(x.shape)
    return (normed * m.weight[:, None] + m.bias[:, None]).to(x.dtype)


def unfolded(m, x, mode="constant"):
    windows = F.pad(x.float(), (2, 2), mode).unfold(-1, 5, 1)
    return ((windows * m.weight).sum(-1) + m.bias[:, None]).to(x.dtype)


MODELS = {
    "mixer": (
        lambda: nn.Sequential(*(Mixer() for _ in range(3))),
        lambda seed, dtype: torch.randn(3, 21, 32).to(dtype),
    )
}
RIGHT = {
    "GroupNorm by moments": (nn.GroupNorm, group_norm_by_moments),
    "unfolded convolution": (nn.Conv1d, unfolded),
    "stepwise Hardswish": (nn.Hardswish, lambda m, x: x * (x + 3).clamp(0, 6) / 6),
    "log-softmax by logsumexp": (nn.LogSoftmax, lambda m, x: x - x.logsumexp(-1, keepdim=True)),
}
WRONG = {
    "moments without the tail": (nn.GroupNorm, lambda m, x: group_norm_by_moments(m, x, last=160)),
    "circular padding": (nn.Conv1d, lambda m, x: unfolded(m, x, "circular")),
    "Hardswish as a SiLU": (nn.Hardswish, lambda m, x: F.silu(x)),
    "log-softmax without its maximum": (nn.LogSoftmax, lambda m, x: x - x.exp().sum(-1, keepdim=True).log()),
}
