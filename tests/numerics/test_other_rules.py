"""Composable Kernel's rule, and PyTorch's rule and tensors."""

import ml_dtypes
import numpy as np
import pytest

import kernlab as kl


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("types", "length", "largest", "expected"),
    [
        (("fp16", "fp16", "fp32"), 1024, 100, (2**-11, 0.048828125)),
        (("fp16", "fp16", "fp32"), 16384, -100, (2**-10, 0.09765625)),
        (("f8", "bf16", "fp32"), 64, 32, (2**-4, 2)),
        (("fp16", "fp16"), 2048, 1, (1, 1)),
        (("tf32", "fp32", "fp32"), 1, 0, (2**-11, 0)),
        (("f4", "bf8", "fp32"), 1, 1, (0.25, 0.25)),
        (("fp16", "fp16", "i32"), 64, 32, (0, 0)),
    ],
)
def test_thresholds(types, length, largest, expected):
    assert kl.thresholds(*types, accumulations=length, max_value=largest) == expected


@pytest.mark.parametrize(
    ("dtype", "options", "expected"),
    [
        ("f8", {}, (1e-5, 3e-6)),
        ("f4", {}, (1e-5, 3e-6)),
        ("f4", {"compute_dtype": "tf32"}, (1e-5, 3e-5)),
        ("f2", {}, (1e-3, 1e-3)),
        ("f2", {"atol": 0.5}, (1e-3, 0.5)),
        (ml_dtypes.bfloat16, {}, (1e-1, 1e-3)),
        (ml_dtypes.float8_e5m2, {}, (1e-3, 1e-3)),
        (ml_dtypes.float4_e2m1fn, {}, (0.5, 0.5)),
        ("i4", {"rtol": 1}, (0, 0)),
        ("f2", {"accumulations": 8}, (2**-8, 2**-7)),  # The largest value is 2, not -4.
        ("f2", {"accumulations": 64, "acc_dtype": "fp32"}, (2**-11, 2**-10)),
        ("f2", {"accumulations": 64, "acc_dtype": "fp32", "roundings": 4}, (2**-9, 2**-8)),
    ],
)
def test_ck_tolerances(dtype, options, expected):
    values = np.array([-4, 1, 2], dtype)
    tolerance = kl.compare(values, values, rule="ck", **options).tolerance
    assert (tolerance.relative, tolerance.absolute) == expected


def test_ck_fails_matching_infinities():
    assert kl.compare([1, np.inf], [1, np.inf], rule="ck").mismatches == 1


@pytest.mark.parametrize("name", ["float64", "float32", "float16", "bfloat16", "complex64", "int32"])
def test_the_torch_rule_gives_torch_s_verdict(torch, name):
    dtype, generator = getattr(torch, name), torch.Generator().manual_seed(0)
    verdicts = set()
    for noise in np.logspace(-9, 0, 28):
        ref = torch.randn(50, generator=generator, dtype=torch.float64) * 3
        out, ref = (ref + noise * torch.randn(50, generator=generator)).to(dtype), ref.to(dtype)
        try:
            passed = torch.testing.assert_close(out, ref) is None
        except AssertionError:
            passed = False
        assert kl.compare(out, ref, rule="torch").passed == passed
        verdicts.add(passed)
    assert verdicts == {True, False}


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("name", ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2fnuz", "complex32"])
def test_tensors_of_narrow_types(torch, name):
    ref = torch.randn(40, 50, generator=torch.Generator().manual_seed(0), requires_grad=True)
    out = ref.to(getattr(torch, name))
    result = kl.compare(out.T[::2], ref.T[::2])
    assert result.passed and result.out_dtype == name and result.max_abs_error > 0
    assert not kl.compare(out, -ref.detach().numpy())


def test_unusual_tensors(torch):
    z = torch.tensor([1 + 2j, 3 - 1j])
    assert kl.compare(z.conj(), [1 - 2j, 3 + 1j])
    assert kl.compare(z.conj().imag, [-2.0, 1.0])
    assert kl.compare(torch.eye(3).to_sparse(), torch.eye(3))
    assert kl.compare(torch.ones(1).expand(5), np.ones(5))
    assert kl.compare([torch.ones(2, requires_grad=True).bfloat16()] * 2, np.ones((2, 2)))
    with pytest.raises(kl.InputError, match="meta"):
        kl.compare(torch.ones(2, device="meta"), torch.ones(2))


def test_packed_fp4(torch):
    packed = torch.tensor([[0x21, 0xF7]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert kl.compare(packed, [[0.5, 1.0, 6.0, -6.0]]).max_abs_error == 0


def test_an_infinity_does_not_hide_the_largest_value_from_ck():
    ref = np.array([np.inf, 100, 1], "f2")
    result = kl.compare(ref, ref, rule="ck", accumulations=8)
    assert result.tolerance.absolute == kl.thresholds("fp16", "fp16", accumulations=8, max_value=100).atol
