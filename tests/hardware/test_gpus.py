import pytest

import kernlab as kl
from kernlab.hardware.gpus import architecture_of, find_gpu


@pytest.mark.parametrize(
    ("written", "model"),
    [
        ("Tesla V100-PCIE-16GB", "V100 PCIe"),
        ("NVIDIA A100-SXM4-80GB", "A100 80GB SXM"),
        ("NVIDIA A100-PCIE-40GB", "A100 40GB"),
        ("NVIDIA H100 80GB HBM3", "H100 SXM"),
        ("NVIDIA GeForce RTX 4090", "RTX 4090"),
        ("AMD Instinct MI300X", "MI300X"),
    ],
)
def test_names_as_drivers_write_them(written, model):
    assert find_gpu(written).name == model


def test_every_listed_gpu_finds_itself():
    assert all(find_gpu(name).name == name for name in kl.gpus().gpu)


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("RTX 4090 Laptop GPU", "sm_89"),
        ("RTX 3090 Ti", "sm_86"),
        ("A10G", "sm_86"),
        ("H100 NVL", "sm_90"),
        ("A100-SXM4-40GB MIG 1g.5gb", "sm_80"),
        ("RTX A1000", "sm_86"),
    ],
)
def test_a_relative_gets_the_architecture_and_not_the_peaks(name, arch):
    assert architecture_of(name).name == arch
    assert not find_gpu(name).peak_tflops


def test_variants_give_only_what_they_share():
    assert find_gpu("A100").peak_tflops["float16"] == 312
    assert find_gpu("A100").bandwidth_gb_s is None
    assert not find_gpu("H100").peak_tflops
    assert find_gpu("AMD Radeon Graphics") is None
