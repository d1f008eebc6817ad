"""Gradients, optimizer steps and fresh weights, in PyTorch."""

import copy
from functools import partial
from unittest import mock

import pytest

import kernlab as kl
from kernlab.core.timing import Timer
from tests.verification.checking import row, verdict, verify

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from kernlab.verification.runner.torch_modes import checking_on_host  # noqa: E402

nn, F = torch.nn, torch.nn.functional
BOTH_TYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def rms_norm(fault=None):
    """A kernel with its backward pass written by hand."""

    class Norm(torch.autograd.Function):
        @staticmethod
        def forward(context, x, weight):
            scale = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6)
            context.save_for_backward(x, weight, scale)
            return (x * scale * weight).to(x.dtype)

        @staticmethod
        def backward(context, g):
            x, weight, scale = context.saved_tensors
            if fault == "strides":
                g = g.as_strided(g.shape, (g.shape[1], 1))
            normal, weighted = x * scale, g.float() * (1 if fault == "unweighted" else weight)
            mean = 0 if fault == "no mean" else (weighted * normal).mean(-1, keepdim=True)
            terms = (g * normal)[: -1 if fault == "last row" else None]
            dweight = None if fault == "no dweight" else terms.sum(0).to(weight.dtype)
            return ((weighted - normal * mean) * scale).to(x.dtype), dweight

    return lambda layer: lambda x: Norm.apply(x, layer.weight)


def normed(dtype=torch.float32):
    blocks = (m for _ in range(2) for m in (nn.Linear(48, 48), nn.ReLU(inplace=True), nn.RMSNorm(48, 1e-6)))
    return nn.Sequential(*blocks).to(dtype), torch.randn(24, 48).to(dtype)


@BOTH_TYPES
def test_a_right_backward_passes_and_the_headline_says_what_was_checked(dtype):
    model, x = normed(dtype)
    both = verify(model, x, replace={nn.RMSNorm: rms_norm()}, backward=True, timing=0.002)
    assert both.passed and "forward and backward" in repr(both), both
    assert "forward only" in repr(verify(model, x, replace={nn.RMSNorm: rms_norm("no mean")})).splitlines()[0]
    assert all(each.grad is None for each in model.parameters())


@BOTH_TYPES
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("no mean", "the gradient of input.0"),
        ("last row", "the gradient of its weight"),
        ("no dweight", "the gradient of its weight is missing"),
        ("unweighted", "with random values in 2.weight"),
        ("strides", "not contiguous"),
    ],
)
def test_a_wrong_gradient_and_its_kernel_are_named(dtype, fault, words):
    replace = {nn.RMSNorm: rms_norm(fault), nn.Linear: kl.from_kernel_fn(torch.matmul)}
    runs = verify(*normed(dtype), replace=replace, backward=True)
    assert runs.kernels.verdict.tolist() == ["FAIL", "PASS"]
    assert "RMSNorm" in runs.frame.reason[0] and words in runs.frame.reason[0]


def test_a_whole_candidate_s_own_parameters_are_paired_with_the_reference_s():
    model, x = normed()
    twin = copy.deepcopy(model)
    assert verdict(model, x, candidate=twin, backward=True) == "PASS"
    twin[5].forward = rms_norm("last row")(twin[5])
    found = row(model, x, candidate=twin, backward=True)
    assert "the gradient of 5.weight" in found.reason and found.first_bad_layer == "5"


def test_a_kernel_that_cuts_the_graph_fails():
    x = torch.randn(8, 8, requires_grad=True)
    assert "missing" in row(torch.tanh, x, candidate=lambda x: x.detach().tanh()).reason
    assert verdict(torch.tanh, x, candidate=lambda x: x.detach().tanh(), backward=False) == "PASS"
    assert verdict(torch.argmax, x, candidate=lambda x: x.argmax(), backward=True) == "INCONCLUSIVE"


def test_a_loss_whose_backward_ignores_the_incoming_gradient_fails():
    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x.square().sum()

        @staticmethod
        def backward(context, g):
            return 2 * context.saved_tensors[0]

    assert verdict(lambda x: x.square().sum(), torch.randn(64), candidate=Loss.apply, backward=True) == "FAIL"


def test_checkpointed_layers_are_checked():
    model, x = normed()

    def run(x):
        return torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False)

    assert verdict(run, x, replace={nn.RMSNorm: rms_norm()}, backward=True) == "PASS"
    assert verdict(run, x, replace={nn.RMSNorm: rms_norm("no mean")}, backward=True) == "FAIL"


def test_a_training_step_is_compared_and_undone():
    model, x = normed()
    optimizer, before = (
        torch.optim.SGD(model.parameters(), 0.01, momentum=0.9),
        copy.deepcopy(model.state_dict()),
    )

    def step(x):
        optimizer.zero_grad()
        model(x)[:, 0].mean().backward()
        optimizer.step()

    def by_hand(momentum):
        @torch.no_grad()
        def run():
            for weight in model.parameters():
                state = optimizer.state[weight]
                state["momentum_buffer"] = state.get("momentum_buffer", 0) * momentum + weight.grad
                weight -= 0.01 * state["momentum_buffer"]

        return {"optimizer.step": lambda original: run}

    runs = verify(step, x, replace={nn.RMSNorm: rms_norm(), nn.Linear: kl.from_kernel_fn(torch.matmul)})
    assert runs.passed and runs.frame.gradients[0], runs
    assert verdict(step, x, replace={nn.RMSNorm: rms_norm("last row")}) == "FAIL"
    assert verdict(step, x, replace=by_hand(0.9)) == "PASS"
    assert verdict(step, x, replace=by_hand(0.5)) == "FAIL"
    assert not optimizer.state and all(
        torch.equal(each, before[name]) for name, each in model.state_dict().items()
    )


def in_float64(function):
    return lambda *args: function(*(each.double() for each in args))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("norm", [F.layer_norm, F.rms_norm], ids=["layer", "rms"])
def test_torch_s_own_narrow_norms_pass_against_float64(dtype, width, norm):
    def function(x, weight, *bias):
        return norm(x, (width,), weight, *bias, eps=1e-5)

    def inputs(seed):
        shapes = [(64, width), (width,), (width,)][: 3 if norm is F.layer_norm else 2]
        return [torch.randn(shape).to(dtype) for shape in shapes]

    runs = verify(in_float64(function), inputs, candidate=function, backward=True)
    # In bfloat16 PyTorch's own gradient of two elements is more noise than signal.
    drowned = (norm, width, dtype) == (F.layer_norm, 2, torch.bfloat16)
    assert runs or (drowned and runs.frame.verdict[0] == "INCONCLUSIVE"), runs


def test_torch_s_own_causal_attention_passes_against_float64():
    attention = partial(F.scaled_dot_product_attention, is_causal=True)
    inputs = [torch.randn(2, 2, 48, 32).half() for _ in range(3)]
    runs = verify(in_float64(attention), inputs, candidate=attention, backward=True)
    assert runs, runs
    assert (
        verdict(in_float64(attention), inputs, candidate=partial(attention, scale=0.18), backward=True)
        == "FAIL"
    )


def test_fresh_weights_are_disturbed_and_put_back():
    model, x = nn.Sequential(nn.LayerNorm(48)), torch.randn(24, 48)

    def unweighted(x):
        return F.layer_norm(x, (48,))

    twin = copy.deepcopy(model)
    assert (
        verdict(model, x, replace={nn.LayerNorm: copy.deepcopy})
        == verdict(model, x, candidate=twin)
        == "PASS"
    )
    assert verdict(model, x, replace={nn.LayerNorm: lambda layer: unweighted}) == "FAIL"
    assert verdict(model, x, candidate=unweighted) == "INCONCLUSIVE"
    twin[0].forward = unweighted
    assert verdict(model, x, candidate=twin) == "FAIL"
    assert all((each[0].weight == 1).all() and not each[0].bias.any() for each in (model, twin))


def test_a_lazy_tensor_is_read_while_the_clock_runs():
    reads = []

    class Lazy(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            if function.__name__ == "__get__":
                return super().__torch_function__(function, types, args, kwargs)
            reads.append(1)
            with torch._C.DisableTorchFunctionSubclass():
                args = [each.as_subclass(torch.Tensor).tanh() if type(each) is cls else each for each in args]
                return function(*args, **(kwargs or {}))

    def clock(run, calls):
        before = len(reads)
        run()
        return 1 + len(reads) - before

    with mock.patch("kernlab.verification.runner.session.timer_for", lambda _: Timer("CPU", clock)):
        found = row(torch.tanh, torch.randn(8, 8), candidate=lambda x: x.as_subclass(Lazy), timing=0.002)
    assert (found.verdict, found.speedup) == ("PASS", 0.5)


def test_functions_that_assert_on_a_gpu_are_tried_on_the_host_first():
    with checking_on_host(), mock.patch.object(torch.Tensor, "cpu", lambda tensor: tensor - 1):
        assert torch.rand(4).exp().shape == (4,)
        with pytest.raises(RuntimeError, match="between 0 and 1"):
            F.binary_cross_entropy(torch.rand(4), torch.ones(4))


def test_a_backward_pass_that_overwrites_the_model_s_input_fails():
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(context, g):
            return context.saved_tensors[0].data.cos_() * g

    x = torch.randn(8, 16, requires_grad=True)
    run = verify(torch.sin, x, candidate=Sine.apply)
    assert "its backward pass changes its input (input.0)" in run.frame.reason[0]
    assert not run.passed and not run.comparison().passed
    # An activation that nothing needs again is the kernel's to reuse.
    model = nn.Sequential(nn.Linear(16, 16), nn.Identity())
    model[1].forward = torch.sin
    assert verdict(model, x, replace={nn.Identity: lambda original: Sine.apply}) == "PASS"


def test_a_tie_in_a_layer_s_own_backward_pass_is_no_fault():
    model = nn.Sequential(nn.Identity())
    model[0].forward = lambda x: x.topk(4).values
    x = torch.randn(256, 16).bfloat16()

    def by_sorting(x):
        return x.sort(stable=True).values.flip(-1)[:, :4]

    run = verify(model, x, replace={nn.Identity: lambda original: by_sorting}, backward=True)
    assert run, run


@pytest.mark.parametrize("seed", range(4))
def test_either_slope_is_right_at_a_kink(seed):
    torch.manual_seed(seed)
    x = (4 * torch.randn(32, 512)).bfloat16()
    assert (x == 6).any() and verify(F.relu6, x, candidate=lambda x: x.clamp(0, 6), backward=True)


def test_torch_s_own_attention_passes_where_a_gradient_is_exactly_0():
    def plain(q, k, v):
        future = torch.ones(len(q[0, 0]), len(q[0, 0]), dtype=torch.bool).triu(1)
        return (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(future, -torch.inf).softmax(-1) @ v

    def inputs(shape, dtype):
        return tuple(torch.randn(1, 2, *shape, dtype=dtype, requires_grad=True) for _ in range(3))

    fused = partial(F.scaled_dot_product_attention, is_causal=True)
    runs = verify(plain, inputs, candidate=fused, shapes=[(16, 32)], dtypes=[torch.float32])
    assert runs, runs


@pytest.mark.parametrize("size", [1, 1e2, 1e4])
def test_large_inputs_hide_no_fault_in_a_small_gradient(size):
    def norm(share):
        return lambda x, weight: F.rms_norm(x * share + (x * (1 - share)).detach(), (48,), weight)

    inputs = size * torch.randn(24, 48), torch.randn(48)
    assert verdict(norm(1), inputs, candidate=norm(0.995), backward=True, edges=False) == "FAIL"


def sine(fault):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            (Sine if fault == "shared" else context).slope = x.cos()
            return x.sin()

        @staticmethod
        def backward(context, g):
            slope = (Sine if fault == "shared" else context).slope
            return g.mul_(slope) if fault == "in place" else g * slope

    return Sine.apply


@pytest.mark.parametrize(
    ("fault", "words"),
    [("shared", "between its forward and backward"), ("in place", "overwrites the gradient")],
)
def test_a_backward_pass_must_leave_other_branches_and_calls_alone(fault, words):
    x = torch.randn(8, 16, requires_grad=True)
    found = row(torch.sin, x, candidate=sine(fault))
    assert found.verdict == "FAIL" and words in found.reason, found.reason
    assert verify(torch.sin, x, candidate=sine(fault), edges=False) and verify(
        torch.sin, x, candidate=sine(None)
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_a_gradient_that_the_reference_rounds_to_nothing_is_no_fault(dtype):
    def reference(x, weight):  # The two uses of x have gradients that nearly cancel at width 1.
        return (x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6)).to(dtype) * weight

    def kernel(fault):
        return lambda x, weight: rms_norm(fault)(mock.Mock(weight=weight))(x)

    inputs = tuple(torch.randn(shape, dtype=dtype, requires_grad=True) for shape in [(4, 1), (1,)])
    assert verdict(reference, inputs, candidate=kernel(None)) == "PASS"
    assert verdict(reference, inputs, candidate=kernel("no mean")) == "FAIL"


@pytest.mark.parametrize("width", [1, 2])
def test_the_gradients_of_a_very_narrow_norm_are_zero_but_for_rounding(width):
    def own(x, weight, bias):
        return torch.nn.functional.layer_norm(x, (width,), weight, bias)

    def exact(*args):
        return own(*(each.double() for each in args)).bfloat16()

    def leaking(x, weight, bias):
        return own(x, weight, bias) + (x - x.detach())

    torch.manual_seed(0)
    inputs = tuple(torch.randn(shape).bfloat16() for shape in ((32, width), width, width))
    assert verify(own, inputs, candidate=exact, backward=True)
    assert verify(exact, inputs, candidate=own, backward=True)
    assert not verify(own, inputs, candidate=leaking, backward=True)


def test_labels_need_no_gradient_but_other_inputs_do():
    def without_second(x, target):
        return F.binary_cross_entropy_with_logits(x, target.detach())

    x, soft, loss = torch.randn(32, 16), torch.rand(32, 16), F.binary_cross_entropy_with_logits
    assert verify(loss, (x, soft.round()), candidate=without_second, backward=True)
    assert "input.1 is missing" in row(loss, (x, soft), candidate=without_second, backward=True).reason


def test_a_reference_that_refuses_some_gradients_says_what_to_do():
    norm, inputs = (
        partial(F.batch_norm, training=True),
        (torch.randn(32, 16), torch.zeros(16), torch.ones(16)),
    )
    found = row(norm, inputs, candidate=lambda *given: norm(*given), backward=True)
    assert found.verdict == "INCONCLUSIVE" and "requires_grad" in found.reason
    inputs[0].requires_grad_()
    assert verify(norm, inputs, candidate=lambda *given: norm(*given))


@pytest.mark.parametrize("seed", range(3))
def test_rotary_frequencies_may_have_other_last_bits_but_no_fewer(seed):
    def rotating(frequencies):
        def rotate(x, positions):
            angles, (a, b) = positions[:, None] * frequencies(torch.arange(64) / 64), x.chunk(2, -1)
            return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)

        return rotate

    torch.manual_seed(seed)
    reference, inputs = rotating(lambda at: 10000**-at), (torch.randn(32, 128), torch.randint(4096, (32,)))
    assert verify(reference, inputs, candidate=rotating(lambda at: torch.exp2(-at * 13.287712379549449)))
    for wrong in (lambda at: (10000**-at).half().float(), lambda at: 10001**-at):
        assert verdict(reference, inputs, candidate=rotating(wrong)) == "FAIL"
