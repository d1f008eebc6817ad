"""How often `kl.verify` is wrong, on PyTorch models with right and faulty kernels.

python -m benchmarks.verification_trial [SEED ...]
"""

import copy
import math
import sys
from collections import Counter

import torch
import torch.nn.functional as F
from torch import nn

import kernlab as kl

DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}


class Attention(nn.Module):
    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


class Block(nn.Module):
    def __init__(self, width, experts):
        super().__init__()
        self.norm1, self.norm2, self.attention = nn.LayerNorm(width), nn.LayerNorm(width), Attention()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.act, self.down = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        self.router = nn.Linear(width, 4) if experts else None

    def forward(self, x):
        heads = self.qkv(self.norm1(x)).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(self.attention(*heads).transpose(1, 2).flatten(2))
        hidden = self.act(self.up(self.norm2(x)))
        if self.router:  # A near tie sends a token to another quarter of the hidden units.
            chosen = F.one_hot(self.router(x).argmax(-1), 4)
            hidden = hidden * chosen.repeat_interleave(hidden.shape[-1] // 4, -1)
        return x + self.down(hidden)


class Transformer(nn.Module):
    def __init__(self, width=64, depth=12, experts=False, outliers=False):
        super().__init__()
        self.embed, self.norm, self.head = (
            nn.Embedding(200, width),
            nn.LayerNorm(width),
            nn.Linear(width, 200),
        )
        self.blocks = nn.Sequential(*(Block(width, experts) for _ in range(depth)))
        with torch.no_grad():
            for layer in self.modules():
                if isinstance(layer, nn.LayerNorm):
                    layer.weight.normal_(1, 0.1), layer.bias.normal_(0, 0.1)
            if outliers:  # As in trained models: a huge activation, sharp attention and idle channels.
                self.embed.weight[0, 5] = 200
                for block in self.blocks:
                    block.qkv.weight *= 2
                    block.up.bias.normal_(-2, 1.5)

    def forward(self, ids):
        logits = self.head(self.norm(self.blocks(self.embed(ids))))
        return {"logits": logits, "tokens": logits.argmax(-1), "loss": logits.float().logsumexp(-1).mean()}


def mlp():
    layers = (m for _ in range(12) for m in (nn.Linear(256, 256), nn.LayerNorm(256), nn.GELU()))
    return nn.Sequential(*layers, nn.Linear(256, 10))


def convnet():
    """In training mode, with in-place layers and dropout."""
    layers = (
        m for _ in range(4) for m in (nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(True))
    )
    return nn.Sequential(
        *layers, nn.Flatten(), nn.Dropout(0.1), nn.Linear(1024, 96), nn.GELU(), nn.Linear(96, 96)
    )


def tokens(seed, dtype):
    return F.pad(torch.randint(200, (2, 23)), (1, 0))


MODELS = {
    "transformer": (Transformer, tokens),
    "outliers": (lambda: Transformer(depth=6, outliers=True), tokens),
    "experts": (lambda: Transformer(depth=4, experts=True), tokens),
    "mlp": (mlp, lambda seed, dtype: torch.randn(32, 256).to(dtype)),
    "one row": (mlp, lambda seed, dtype: torch.rand(1, 256).to(dtype)),
    "convnet": (convnet, lambda seed, dtype: torch.randn(8, 16, 8, 8).to(dtype)),
}


def split_k(parts, wide=False):
    def kernel(m, x):
        pairs = zip(x.chunk(parts, -1), m.weight.chunk(parts, -1), strict=True)
        return (sum(a.float() @ w.float().T if wide else a @ w.T for a, w in pairs) + m.bias).to(x.dtype)

    return kernel


def stepwise_norm(m, x, eps=1e-5, correction=0):
    centred = x - x.mean(-1, keepdim=True)
    variance = (centred * centred).sum(-1, keepdim=True) / (x.shape[-1] - correction)
    return centred / torch.sqrt(variance + eps) * m.weight + m.bias


def one_pass_norm(m, x):
    wide = x.float()
    mean, square = wide.mean(-1, keepdim=True), (wide * wide).mean(-1, keepdim=True)
    return ((wide - mean) * torch.rsqrt(square - mean * mean + m.eps) * m.weight + m.bias).to(x.dtype)


def stepwise_attention(m, q, k, v, diagonal=1, scale=1.0):
    scores = (q * (scale / math.sqrt(q.shape[-1]))) @ k.transpose(-1, -2)
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(diagonal)
    return scores.masked_fill(future, -math.inf).softmax(-1) @ v


def conv_as_matmul(m, x):
    return (m.weight.flatten(1) @ F.unfold(x, 3, padding=1) + m.bias[:, None]).reshape(x.shape)


def stepwise_batch_norm(m, x):
    variance, mean = torch.var_mean(x, (0, 2, 3), correction=0, keepdim=True)
    scale = m.weight[:, None, None] * torch.rsqrt(variance + m.eps)
    return x * scale + (m.bias[:, None, None] - mean * scale)


def plain(m, x):
    return F.linear(x, m.weight, m.bias)


def edited(change):
    def kernel(m, x):
        out = plain(m, x)
        change(out.view(-1, out.shape[-1]))
        return out

    return kernel


def narrower(m, x):
    narrow = torch.float16 if x.dtype == torch.float32 else torch.float8_e4m3fn
    return plain(m, x.to(narrow).to(x.dtype))


RIGHT = {
    "split-K 4": (nn.Linear, split_k(4)),
    "split-K 16": (nn.Linear, split_k(16)),
    "split-K 16, summed in float32": (nn.Linear, split_k(16, wide=True)),
    "reversed sums, late bias": (nn.Linear, lambda m, x: x.flip(-1) @ m.weight.flip(-1).T + m.bias),
    "stepwise LayerNorm": (nn.LayerNorm, stepwise_norm),
    "one-pass LayerNorm": (nn.LayerNorm, one_pass_norm),
    "stepwise GELU": (nn.GELU, lambda m, x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))),
    "stepwise attention": (Attention, stepwise_attention),
    "convolution as a product": (nn.Conv2d, conv_as_matmul),
    "stepwise BatchNorm": (nn.BatchNorm2d, stepwise_batch_norm),
}
# Each fault is planted in one layer.
WRONG = {
    "no bias": (nn.Linear, lambda m, x: F.linear(x, m.weight)),
    "last k left out": (nn.Linear, lambda m, x: F.linear(x[..., :-1], m.weight[:, :-1], m.bias)),
    "scaled by 1.01": (nn.Linear, lambda m, x: (plain(m, x).float() * 1.01).to(x.dtype)),
    "last column unwritten": (nn.Linear, edited(lambda out: out[:, -1].zero_())),
    "one element wrong": (nn.Linear, edited(lambda out: out[-1, 3].add_(out[-1].std() / 4))),
    "narrower inputs": (nn.Linear, narrower),
    "variance over n - 1": (nn.LayerNorm, lambda m, x: stepwise_norm(m, x, correction=1)),
    "eps of 0.1": (nn.LayerNorm, lambda m, x: stepwise_norm(m, x, eps=0.1)),
    "SiLU-shaped GELU": (nn.GELU, lambda m, x: x * torch.sigmoid(1.702 * x)),
    "mask off by one": (Attention, lambda m, *qkv: stepwise_attention(m, *qkv, diagonal=2)),
    "scores scaled by 1.1": (Attention, lambda m, *qkv: stepwise_attention(m, *qkv, scale=1.1)),
    "convolution without bias": (nn.Conv2d, lambda m, x: F.conv2d(x, m.weight, padding=1)),
}


def bound(kernel):
    return lambda layer: lambda *args: kernel(layer, *args)


def patched(model, paths, kernel):
    """A whole candidate: a copy of the model with `kernel` in the layers at `paths`."""
    twin = copy.deepcopy(model)
    for layer in map(twin.get_submodule, paths):
        layer.forward = bound(kernel)(layer)
    return twin


def cases(seed):
    """(model, type, kernel, whether it is right, how it is given), then the run."""
    for model_name, (make, sample) in MODELS.items():
        for type_name, dtype in DTYPES.items():
            torch.manual_seed(seed)
            model = make().to(dtype)

            def inputs(at, sample=sample, dtype=dtype):
                return sample(at, dtype)

            for kernel_name, (cls, kernel) in (RIGHT | WRONG).items():
                paths = [
                    p for p, layer in model.named_modules() if isinstance(layer, cls) and "router" not in p
                ]
                right = kernel_name in RIGHT
                paths = paths if right else paths[len(paths) // 2 :][:1]
                ways = {
                    "replace": {"replace": {cls if right else "".join(paths): bound(kernel)}},
                    "candidate": {"candidate": patched(model, paths, kernel)},
                }
                for way, given in ways.items() if paths else ():
                    run = kl.verify(model, inputs, seeds=[seed], timing=False, **given)
                    yield (model_name, type_name, kernel_name, right, way), run.frame.iloc[0]


if __name__ == "__main__":
    tally = Counter()
    for seed in map(int, sys.argv[1:] or [0]):
        for (model_name, type_name, kernel_name, right, way), row in cases(seed):
            tally[way, type_name, right, row.verdict] += 1
            if row.verdict != "PASS" if right else row.verdict == "PASS":
                print(f"{row.verdict}: {way}, {model_name}, {type_name}, {kernel_name} ({row.reason})")
    print("\n| Given as | Type | Right: PASS | INCONCLUSIVE | FAIL | Faulty: FAIL | INCONCLUSIVE | PASS |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for way in ("replace", "candidate"):
        for type_name in DTYPES:
            order = ("PASS", "INCONCLUSIVE", "FAIL")
            counts = [
                tally[way, type_name, right, v]
                for right in (True, False)
                for v in order[:: 1 if right else -1]
            ]
            print(f"| `{way}` | {type_name} | {' | '.join(map(str, counts))} |")
