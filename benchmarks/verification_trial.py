"""How often `kl.verify` is wrong, on PyTorch models with right and faulty kernels.

python -m benchmarks.verification_trial [--suite unseen|operations|models|more-models|backward] [SEED ...]
python -m benchmarks.verification_trial --smallest
python -m benchmarks.verification_trial --pretrained distilbert/distilgpt2
"""

import argparse
import bisect
import copy
import math
import time
from collections import Counter
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

import kernlab as kl
from benchmarks import verification_operations
from benchmarks import verification_unseen as unseen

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
    n = x.numel() // x.shape[1]
    m.running_mean.lerp_(mean.detach().flatten(), m.momentum)
    m.running_var.lerp_(variance.detach().flatten() * n / (n - 1), m.momentum)
    m.num_batches_tracked += 1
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


class Gated(nn.Module):
    """A Llama-like block: RMSNorm, attention, and a gated MLP."""

    def __init__(self, width):
        super().__init__()
        self.norm1, self.norm2, self.attention = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5), Attention()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.act, self.down = nn.Linear(width, 6 * width), nn.SiLU(), nn.Linear(3 * width, width)

    def forward(self, x):
        heads = self.qkv(self.norm1(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(self.attention(*heads).transpose(1, 2).flatten(2))
        gate, value = self.up(self.norm2(x)).chunk(2, -1)
        return x + self.down(self.act(gate) * value)


class Recurrent(nn.Module):
    """Its layers are called once a step, and it ends in probabilities."""

    def __init__(self, width=80):
        super().__init__()
        self.mix, self.norm, self.act = nn.Linear(2 * width, width), nn.LayerNorm(width), nn.SiLU()
        self.head, self.softmax = nn.Linear(width, 50), nn.Softmax(-1)

    def forward(self, steps):
        state = torch.zeros_like(steps[0])
        for x in steps:
            state = self.act(self.norm(self.mix(torch.cat([x, state], -1))))
        return self.softmax(self.head(state))


def encoder():
    layer = nn.TransformerEncoderLayer(48, 4, 112, activation=nn.GELU(), batch_first=True)
    return nn.TransformerEncoder(layer, 3, enable_nested_tensor=False).eval()


MORE_MODELS = {
    "gated": (
        lambda: nn.Sequential(nn.Embedding(200, 96), *(Gated(96) for _ in range(3)), nn.Linear(96, 200)),
        tokens,
    ),
    "recurrent": (Recurrent, lambda seed, dtype: torch.rand(4, 12, 80).to(dtype)),
    "encoder": (encoder, lambda seed, dtype: torch.randn(3, 17, 48).to(dtype)),
}


def stepwise_rms(m, x, eps=None):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + (eps or m.eps)) * m.weight


def base_two_softmax(m, x, log2_e=1.4426950408889634):
    powers = torch.exp2((x.float() - x.float().amax(-1, keepdim=True)) * log2_e)
    return (powers * powers.sum(-1, keepdim=True).reciprocal()).to(x.dtype)


def wide_attention(m, q, k, v):
    return stepwise_attention(m, q.float(), k.float(), v.float()).to(q.dtype)


def ungated_last_row(m, x):
    return torch.cat([F.silu(x)[..., :-1, :], x[..., -1:, :].relu()], -2)


MORE_RIGHT = {
    "split-K 3": (nn.Linear, split_k(3)),
    "product in float64": (nn.Linear, lambda m, x: (x.double() @ m.weight.double().T + m.bias).to(x.dtype)),
    "stepwise RMSNorm": (nn.RMSNorm, stepwise_rms),
    "stepwise SiLU": (nn.SiLU, lambda m, x: x * x.sigmoid()),
    "softmax in base 2": (nn.Softmax, base_two_softmax),
    "attention in float32": (Attention, wide_attention),
    "one-pass LayerNorm": RIGHT["one-pass LayerNorm"],
}
MORE_WRONG = {
    "bias added twice": (nn.Linear, lambda m, x: plain(m, x) + m.bias),
    "RMSNorm without its weight": (nn.RMSNorm, lambda m, x: F.rms_norm(x, x.shape[-1:], eps=m.eps)),
    "RMSNorm that subtracts the mean": (
        nn.RMSNorm,
        lambda m, x: stepwise_rms(m, x - x.mean(-1, keepdim=True)),
    ),
    "LayerNorm without its bias": (nn.LayerNorm, lambda m, x: F.layer_norm(x, x.shape[-1:], m.weight)),
    "ReLU in the last row": (nn.SiLU, ungated_last_row),
    "log2(e) as 1.4": (nn.Softmax, lambda m, x: base_two_softmax(m, x, 1.4)),
    "no mask": (Attention, lambda m, *qkv: F.scaled_dot_product_attention(*qkv)),
}


def with_gradient(change):
    """A right product, whose input's gradient then goes through `change`."""

    def kernel(m, x):
        if x.requires_grad:
            x = x.view_as(x)
            x.register_hook(change)
        return plain(m, x)

    return kernel


def last_column_zeroed(gradient):
    return F.pad(gradient[..., :-1], (0, 1))


def detached_mean(m, x):
    centred = x - x.mean(-1, keepdim=True).detach()
    return centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + m.eps) * m.weight + m.bias


def detached_scale(m, x):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + m.eps).detach() * m.weight


# Each is right in the forward pass.
WRONG_BACKWARD = {
    "gradient scaled by 0.95": (nn.Linear, with_gradient(lambda gradient: gradient * 0.95)),
    "gradient without its last column": (nn.Linear, with_gradient(last_column_zeroed)),
    "no gradient for the bias": (nn.Linear, lambda m, x: F.linear(x, m.weight, m.bias.detach())),
    "LayerNorm with a constant mean": (nn.LayerNorm, detached_mean),
    "RMSNorm with a constant scale": (nn.RMSNorm, detached_scale),
    "SiLU with a constant gate": (nn.SiLU, lambda m, x: x * x.sigmoid().detach()),
}


class Suite(NamedTuple):
    models: dict
    right: dict
    wrong: dict
    backward: bool = False


def bound(kernel):
    return lambda layer: lambda *args: kernel(layer, *args)


def patched(model, paths, kernel):
    """A whole candidate: a copy of the model with `kernel` in the layers at `paths`."""
    twin = copy.deepcopy(model)
    for layer in map(twin.get_submodule, paths):
        layer.forward = bound(kernel)(layer)
    return twin


def model_cases(suite, seed):
    """(model, type, kernel, whether it is right, how it is given), then the run."""
    for model_name, (make, sample) in suite.models.items():
        for type_name, dtype in DTYPES.items():
            torch.manual_seed(seed)
            model = make().to(dtype)

            def inputs(at, sample=sample, dtype=dtype):
                return sample(at, dtype)

            for kernel_name, (cls, kernel) in (suite.right | suite.wrong).items():
                paths = [p for p, layer in model.named_modules() if isinstance(layer, cls)]
                paths = [p for p in paths if "router" not in p and "out_proj" not in p]
                right = kernel_name in suite.right
                paths = paths if right else paths[len(paths) // 2 :][:1]
                if not paths:
                    continue
                ways = {
                    "replace": {cls if right else paths[0]: bound(kernel)},
                    "candidate": patched(model, paths, kernel),
                }
                for way, given in ways.items():
                    options = {way: given, "backward": suite.backward}
                    run = kl.verify(model, inputs, seeds=[seed], timing=False, **options)
                    yield (model_name, type_name, kernel_name, right, way), run.frame.iloc[0]


class Holder:
    """A model whose only part is an operation."""

    def __init__(self, kernel):
        self.kernel = kernel

    def __call__(self, *args):
        return self.kernel(*args)


def operation_cases(operations, seed):
    """As `model_cases`. Odd seeds compare gradients too."""
    for name, (make, reference, right, wrong) in operations.items():
        for type_name, dtype in DTYPES.items():
            inputs = partial(make, lambda *shape, dtype=dtype: torch.randn(shape).to(dtype))
            options = {"seeds": [seed], "timing": False, "backward": True if seed % 2 else None}
            for kernel_name, kernel in (right | wrong).items():
                replace = {"kernel": lambda original, kernel=kernel: kernel}
                runs = {
                    "replace": kl.verify(Holder(reference), inputs, replace=replace, **options),
                    "candidate": kl.verify(reference, inputs, candidate=kernel, **options),
                }
                for way, run in runs.items():
                    yield (name, type_name, kernel_name, kernel_name in right, way), run.frame.iloc[0]


def unseen_cases(seed):
    yield from operation_cases(unseen.OPERATIONS, seed)
    yield from model_cases(Suite(unseen.MODELS, unseen.RIGHT, unseen.WRONG, backward=bool(seed % 2)), seed)


SUITES = {
    "models": partial(model_cases, Suite(MODELS, RIGHT, WRONG)),
    "more-models": partial(model_cases, Suite(MORE_MODELS, MORE_RIGHT, MORE_WRONG)),
    "backward": partial(model_cases, Suite(MORE_MODELS, MORE_RIGHT, WRONG_BACKWARD, backward=True)),
    "operations": partial(operation_cases, verification_operations.FITTED),
    "unseen": unseen_cases,
}


def print_trial(cases, seeds):
    torch.backends.mha.set_fastpath_enabled(False)  # Or a patched copy would never call its kernels.
    tally = Counter()
    for seed in seeds:
        for (model_name, type_name, kernel_name, right, way), row in cases(seed):
            tally[way, type_name, right, row.verdict] += 1
            if (row.verdict == "PASS") != right:
                print(
                    f"{row.verdict}: {way}, {model_name}, {type_name}, {kernel_name} ({row.reason})",
                    flush=True,
                )
    print("\n| Given as | Type | Right: PASS | INCONCLUSIVE | FAIL | Faulty: FAIL | INCONCLUSIVE | PASS |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    order = ("PASS", "INCONCLUSIVE", "FAIL")
    for way in ("replace", "candidate"):
        for type_name in DTYPES:
            counts = [tally[way, type_name, True, verdict] for verdict in order]
            counts += [tally[way, type_name, False, verdict] for verdict in reversed(order)]
            print(f"| `{way}` | {type_name} | {' | '.join(map(str, counts))} |")


def print_smallest_faults():
    """The smallest factor on a layer's output, and error in one element, that fail with each of 3 seeds."""
    layers = {"Linear": lambda: nn.Linear(64, 64), "LayerNorm": lambda: nn.LayerNorm(64), "GELU": nn.GELU}
    layers["Softmax"] = lambda: nn.Softmax(-1)
    sizes = [step * 10.0**power for power in range(-6, 0) for step in (1, 1.5, 2, 3, 5, 7)]

    def one_element(out, size):
        out[-1, 3] += size * out.std()
        return out

    def fails(make, dtype, rows, fault, size, seed):
        torch.manual_seed(seed)
        layer, x = make().to(dtype), torch.randn(rows, 64).to(dtype)
        exact = copy.deepcopy(layer).double()
        replace = {"kernel": lambda original: lambda x: fault(exact(x.double()), size).to(dtype)}
        return not kl.verify(Holder(layer), x, replace=replace, timing=False)

    print(f"| Fault | Output | {' | '.join(DTYPES)} |\n|---|---|--:|--:|--:|")
    for about, fault in {"A factor": lambda out, size: out * (1 + size), "One element": one_element}.items():
        for rows in (32, 1):
            cells = []
            for dtype in DTYPES.values():
                found = []
                for make in layers.values():
                    tried = partial(fails, make, dtype, rows, fault)
                    at = bisect.bisect(
                        sizes, False, key=lambda size, t=tried: all(t(size, s) for s in range(3))
                    )
                    found.append([*sizes, math.inf][at])
                cells.append(f"{100 * min(found):g} to {100 * max(found):g}%")
            print(f"| {about} | {rows}×64 | {' | '.join(cells)} |", flush=True)


def pretrained_kernels(model, gradient_factor):
    """Hand-written norms, activations and rotary embeddings for GPT-2 and Llama models."""

    def scaled(x):
        return x * gradient_factor + (x * (1 - gradient_factor)).detach() if gradient_factor != 1 else x

    def rms_norm(m, x):
        wide = scaled(x.float())
        return (wide / (wide.square().mean(-1, keepdim=True) + m.variance_epsilon).sqrt() * m.weight).to(
            x.dtype
        )

    def rotary(q, k, cos, sin, unsqueeze_dim=1):
        cos, sin = (each.float().unsqueeze(unsqueeze_dim).chunk(2, -1)[0] for each in (cos, sin))
        halves = (each.float().chunk(2, -1) for each in (q, k))
        return tuple(torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(q.dtype) for a, b in halves)

    if model.config.model_type == "gpt2":
        return {
            nn.LayerNorm: bound(lambda m, x: one_pass_norm(m, scaled(x.float())).to(x.dtype)),
            "*.mlp.act": lambda original: lambda x: F.gelu(x, approximate="tanh"),
        }
    return {
        type(model.model.norm): bound(rms_norm),
        "*.mlp.act_fn": lambda original: lambda x: x * x.sigmoid(),
        "transformers.models.llama.modeling_llama.apply_rotary_pos_emb": lambda original: rotary,
    }


def print_pretrained(name):
    """The loss and its gradients, with right kernels and with a norm whose gradient is 5% short."""
    from transformers import AutoModelForCausalLM

    ids = torch.randint(5000, (1, 8), generator=torch.Generator().manual_seed(0))
    for dtype in (torch.float32, torch.bfloat16):
        model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype).eval()
        for factor in (1, 0.95):
            start = time.process_time()
            run = kl.verify(
                model,
                {"input_ids": ids, "labels": ids, "use_cache": False},
                replace=pretrained_kernels(model, factor),
                backward=True,
                timing=False,
            )
            print(
                f"{dtype}, gradient times {factor}, {time.process_time() - start:.0f} s of CPU\n{run}\n",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[0])
    parser.add_argument("--suite", choices=SUITES, default="unseen")
    parser.add_argument("--pretrained", metavar="MODEL", help="a GPT-2 or Llama model; needs transformers")
    parser.add_argument("--smallest", action="store_true", help="find the smallest faults that are caught")
    chosen = parser.parse_args()
    if chosen.pretrained:
        print_pretrained(chosen.pretrained)
    elif chosen.smallest:
        print_smallest_faults()
    else:
        print_trial(SUITES[chosen.suite], chosen.seeds)
