"""Operations whose large inputs cancel, so that one rounding of them moves the result by percents."""

import math

import pytest

from tests.verification.checking import row, verdict, verify

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
nn, F = torch.nn, torch.nn.functional
SEEDS = pytest.mark.parametrize("seed", range(4))


def log_probabilities(seed):
    torch.manual_seed(seed)
    frozen = -150 + 30 * torch.randn(2, 16)
    return tuple(torch.cat([frozen + 2 * torch.randn(2, 16), frozen]).bfloat16())


def preference_losses(*inputs):
    chosen, rejected, frozen_chosen, frozen_rejected = (each.float() for each in inputs)
    return -F.logsigmoid(0.1 * ((chosen - rejected) - (frozen_chosen - frozen_rejected)))


class PreferenceLoss(nn.Module):
    def forward(self, *inputs):
        return preference_losses(*inputs).mean().bfloat16()


@SEEDS
@pytest.mark.parametrize(("terms", "divisor"), [(16, 16), (16, 15), (15, 16)])
def test_a_wrong_mean_does_not_hide_behind_the_inputs_rounding(seed, terms, divisor):
    def kernel(*inputs):
        return (preference_losses(*inputs)[:terms].flip(0).sum() / divisor).bfloat16()

    loss, inputs = PreferenceLoss(), log_probabilities(seed)
    whole = verify(loss, inputs, candidate=kernel)
    part = verify(lambda *each: loss(*each), inputs, replace={PreferenceLoss: lambda original: kernel})
    assert whole.passed == part.passed == (terms == divisor)


@SEEDS
def test_a_gradient_may_not_lose_its_last_element(seed):
    def reference(*inputs):
        return preference_losses(*inputs).double().mean()

    def kernel(chosen, *others):
        return PreferenceLoss()(torch.cat([chosen[:-1], chosen[-1:].detach()]), *others)

    assert not verify(reference, log_probabilities(seed), candidate=kernel, backward=True)


@pytest.mark.parametrize("seed", range(38, 42))
def test_a_row_s_shared_number_is_no_near_tie(seed):
    def gradient(logits, log_sum, labels):
        return (logits - log_sum).exp() - F.one_hot(labels, 70).to(logits.dtype)

    def stale(logits, log_sum, labels):
        return gradient(logits, torch.cat([log_sum[:-1], log_sum[-1:] - 0.375]), labels)

    torch.manual_seed(seed)
    logits = 2 * torch.randn(16, 70)
    inputs = logits.bfloat16(), logits.logsumexp(-1, keepdim=True).bfloat16(), torch.randint(70, (16,))
    assert verdict(gradient, inputs, candidate=stale) == "FAIL"


def jensen_shannon(first, second):
    a, b = first.log_softmax(-1), second.log_softmax(-1)
    middle = torch.logaddexp(a, b) - math.log(2)
    return (a.exp() * (a - middle) + b.exp() * (b - middle)).sum(-1).mean() / 2


@SEEDS
def test_an_exact_kernel_is_not_blamed_for_the_reference_s_rounding(seed):
    torch.manual_seed(seed)
    teacher = 2 * torch.randn(24, 200)
    inputs = (teacher + 0.3 * torch.randn(24, 200)).bfloat16(), teacher.bfloat16()

    def times(factor):
        return lambda *each: (factor * jensen_shannon(*(x.double() for x in each))).bfloat16()

    exact = row(jensen_shannon, inputs, candidate=times(1))
    assert exact.verdict == "PASS" or (exact.verdict == "INCONCLUSIVE" and "float64" in exact.reason)
    assert not verify(jensen_shannon, inputs, candidate=times(1.2))


def test_float64_settles_what_the_reference_s_noise_drowns():
    def divergence(new, old):
        return ((old - new).exp() - (old - new) - 1).mean()

    def times(factor):
        return lambda new, old: (factor * divergence(new.double(), old.double())).bfloat16()

    torch.manual_seed(0)
    old = -3 * torch.rand(8, 50) - 0.3
    inputs = (old + 0.05 * torch.randn(8, 50)).bfloat16(), old.bfloat16()
    assert verdict(divergence, inputs, candidate=times(1)) == "PASS"
    assert not verify(divergence, inputs, candidate=times(1.1))


def test_a_compensated_sum_needs_its_rounding_error():
    def lost(total, term):
        return ((total + term) - total) - term

    torch.manual_seed(0)
    inputs = tuple(torch.randn(2, 32, 64).bfloat16())
    assert not verify(lost, inputs, candidate=lambda total, term: torch.zeros_like(total))


def test_a_loss_that_rounds_alike_by_chance_still_reads_its_input():
    def loss(scores, offsets):
        return (scores.float().sum() + offsets.float().mean() / 4).bfloat16()

    inputs = torch.linspace(4, 5, 16).bfloat16(), torch.linspace(0.6, 1.2, 8).bfloat16()
    assert loss(*inputs) == loss(inputs[0], 0.8 * inputs[1])

    def kernel(*given):
        return loss(*given) * (1 if all(map(torch.equal, given, inputs)) else 2)

    assert verdict(loss, inputs, candidate=kernel) == "FAIL"


@pytest.mark.parametrize("seed", [2, 4, 20, 42])
def test_a_quantiser_may_round_a_tie_either_way(seed):
    def quantiser(divide):
        def quantise(x):
            scale = x.float().abs().amax(-1, keepdim=True) / 7
            return (divide(x.float(), scale).round() * scale).bfloat16()

        return quantise

    torch.manual_seed(seed)
    run = verify(
        quantiser(torch.div), torch.randn(32, 64).bfloat16(), candidate=quantiser(lambda x, s: x * (1 / s))
    )
    assert run, run


def test_what_a_shared_wrapper_wraps_is_no_layer():
    def widened(formula):
        return lambda x: formula(x.float()).bfloat16()

    torch.manual_seed(0)
    reference, kernel = widened(lambda x: x * x.sigmoid()), widened(lambda x: x * x.sigmoid().bfloat16())
    run = verify(reference, torch.randn(32, 64).bfloat16(), candidate=kernel)
    assert run, run


@SEEDS
def test_an_expert_that_a_right_kernel_flips_may_change_the_gradients(seed):
    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.router, self.experts = nn.Linear(32, 8), nn.Linear(32, 8 * 32)

        def forward(self, x, wide=False):
            scores = F.linear(x.float(), self.router.weight.float(), self.router.bias.float())
            chosen = (scores if wide else scores.bfloat16()).argmax(-1)
            return self.experts(x).unflatten(-1, (8, 32))[torch.arange(len(x)), chosen]

    torch.manual_seed(seed)
    model, x = (
        nn.Sequential(Experts(), nn.Linear(32, 32), Experts()).bfloat16(),
        torch.randn(128, 32).bfloat16(),
    )
    run = verify(model, x, replace={Experts: lambda layer: lambda x: layer.forward(x, True)}, backward=True)
    assert run, run
