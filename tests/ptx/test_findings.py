import pytest

import kernlab as kl
from tests.ptx.samples import (
    CORPUS,
    example,
    found,
    holding,
    kernel,
    log,
    module,
    needs_nvrtc,
    read,
    severities,
    with_log,
    without_log,
)

ARRAY = ".local .b8 depot[256]; ld.local.u32 %r1, [%rd1];"
BOUNDED = ".maxntid 256"


def product(fmas, loads=1, step="fma.rn.f32 %f1, %f2, %f3, %f1;"):
    return f"top:\n{'ld.shared.f32 %f2, [%r1];' * loads}\n{step * fmas}\n@%p1 bra top;"


# Code: what makes it fire, its severity, and a threshold that silences it.
CASES = {
    "PTX001": ({"body": ARRAY}, "error", {"local_bytes": 256}),
    "PTX002": ({"ptxas": log(stack=8, stores=8, loads=12)}, "error", {"spill_bytes": 12}),
    "PTX003": ({"body": "add.f64 %fd1, %fd1, %fd1;"}, "warning", {"fp64": 1}),
    "PTX004": ({"body": "rem.u32 %r1, %r1, %r2;"}, "warning", {"divisions": 1}),
    "PTX005": ({"ptxas": log(registers=65)}, "warning", {"registers": 65}),
    "PTX006": ({"ptxas": log(shared=100_000)}, "warning", {"occupancy": 0.125}),
    "PTX007": ({"body": ".shared .b8 tile[45000];"}, "info", {"shared_occupancy": 0.25}),
    "PTX008": ({"body": holding(2)}, "info", {"narrow_accesses": 4}),
    "PTX009": ({"ptxas": log(registers=40), "bounds": ""}, "info", {"unbounded_occupancy": 0.75}),
    "PTX010": ({"body": "call %rd1, ();"}, "info", {"calls": 1}),
    "PTX014": ({"body": product(8, loads=16)}, "info", {"arithmetic_per_load": 0.5}),
    "PTX015": ({"body": product(64, loads=16)}, "info", {"product_fmas": 64}),
}


@pytest.mark.parametrize("code", CASES)
def test_each_rule_fires_until_its_threshold_is_moved(code):
    options, severity, threshold = CASES[code]
    options = {"bounds": BOUNDED} | options
    assert severities(read(bounds=BOUNDED)) == {}
    finding = found(read(**options))[code]
    assert (finding.severity, finding.line) == (severity, finding.lines[0])
    assert finding.help
    assert code not in found(read(**options, thresholds=threshold))


@pytest.mark.parametrize("wrong", [{"registrs": 1}, {"occupancy": 25}, {"registers": "many"}, {"calls": -1}])
def test_a_wrong_threshold_is_refused(wrong):
    with pytest.raises(kl.InputError, match="threshold"):
        read(thresholds=wrong)


def test_fewer_registers_are_not_advised_alone_where_shared_memory_ties():
    tied = found(read(bounds=BOUNDED, ptxas=log(registers=200, shared=100_000)))
    assert "limited by registers and shared memory" in tied["PTX006"].message
    assert "shared memory" in tied["PTX005"].help.split(". ")[-1]
    alone = found(read(bounds=BOUNDED, ptxas=log(registers=200)))
    assert "limited by registers, " in alone["PTX006"].message
    assert "No more blocks fit" not in alone["PTX005"].help


def test_an_estimate_gives_notes_only():
    report = read(holding(200), BOUNDED)
    assert severities(report) == {"PTX005": "info", "PTX008": "info"}
    assert "estimated" in found(report)["PTX005"].message


@pytest.mark.parametrize("reading", [with_log, without_log])
def test_no_crying_wolf(reading):
    assert severities(reading("nvcc_calls_sm80"), "says_hello") == {"PTX001": "info", "PTX010": "info"}
    libm = reading("nvcc_libm_sm89")
    assert set(libm.findings["severity"]) == {"info"}
    assert "sinf" in found(libm, "precise_sinf")["PTX003"].message
    assert found(libm, "copies_doubles") == {}


def test_a_depot_that_ptxas_removed():
    assert severities(read(ARRAY, BOUNDED, ptxas=log(stack=8, stores=8))) == {"PTX002": "error"}
    assert "PTX001" not in found(with_log("clang_O2_sm80"), "switch_and_scratch")
    assert severities(without_log("clang_O2_sm80"), "switch_and_scratch")["PTX001"] == "warning"


@pytest.mark.parametrize(
    ("name", "kernel"), [("nvcc_libm_sm89", "precise_sinf"), ("nvcc_calls_sm80", "says_hello")]
)
def test_a_library_routine_hides_no_slip_beside_it(name, kernel):
    head, tail = (CORPUS / f"{name}.ptx").read_text().split(f".entry {kernel}")
    slip = ".local .b8 mine[256]; ld.local.u32 %r1, [%rd1]; add.f64 %fd1, %fd1, %fd1; ret;"
    report = kl.read_ptx(f"{head}.entry {kernel}{tail.replace('ret;', slip, 1)}", ptxas=False, arch="sm_89")
    assert [severities(report, kernel)[code] for code in ("PTX001", "PTX003")] == ["error", "error"]


def test_registers_that_a_callee_saves_are_no_error():
    assert severities(with_log("nvcc_calls_sm80"), "recurses")["PTX002"] == "warning"


def test_fp64_is_an_error_only_where_it_is_weak():
    body = "cvt.f64.f32 %fd1, %f1;"
    assert [severities(read(body, target=arch))["PTX003"] for arch in ("sm_90", "sm_120")] == [
        "warning",
        "error",
    ]


def test_division_by_a_constant_is_a_note():
    assert severities(read("div.s32 %r1, %r1, 7;", BOUNDED)) == {"PTX004": "info"}


@pytest.mark.parametrize(
    ("size", "arch", "severity"),
    [(50_000, "sm_90", "error"), (50_000, "sm_90a", None), (300_000, "sm_90a", "error")],
)
def test_shared_memory_limits(size, arch, severity):
    assert severities(read(f".shared .b8 tile[{size}];", BOUNDED, arch)).get("PTX007") == severity


def test_what_is_inside_a_loop_ranks_higher():
    divide = "div.u32 %r1, %r1, %r2;\n"
    text = module(kernel(divide, "flat"), kernel(f"{divide}top:\n{divide}@%p1 bra top;", "looped"))
    findings = kl.read_ptx(text, ptxas=False).findings
    assert findings[["name", "loop_depth"]].to_numpy().tolist() == [["looped", 1], ["flat", 0]]
    assert text.split("\n")[findings["line"][0] - 2] == "top:"


def test_findings_point_to_the_source():
    source = kl.example("ptx/before/nbody.cu").read_text().splitlines()
    report = example("before")
    assert "0.01)" in source[found(report, "forces")["PTX003"].source_line - 1]
    assert "sum[k] += term" in source[found(report, "moments")["PTX001"].source_line - 1]


@needs_nvrtc
@pytest.mark.parametrize("arch", ["sm_86", "sm_120"])
@pytest.mark.parametrize("last", ["x[0] = sinf(a[n]);", "x[0] = a[n]; x[30] = cosf(v);"])
def test_an_array_just_before_sinf_is_not_taken_for_its_own(arch, last):
    source = """extern "C" __global__ void k(float *x, int n) {
        float a[16], v = x[20], s = sinf(v);
        for (int i = 0; i < 16; i++) a[i] = x[i] + s;
        LAST
    }""".replace("LAST", last)
    assert severities(kl.compile_cuda(source, arch=arch, ptxas=False))["PTX001"] == "error"


def test_alloca_is_local_memory_that_ptxas_does_not_count():
    body = "alloca.u64 %rd1, %rd2, 16; ld.local.u32 %r1, [%rd1];"
    assert severities(read(body, BOUNDED, ptxas=log())) == {"PTX001": "error"}


@pytest.mark.parametrize("name", ["__nv_static_23__be6d96e3_4_c_cu__Z2gov__Z1kPf", "__cuda_kernel"])
def test_a_kernel_is_never_taken_for_a_library_routine(name):
    body = ".local .b8 depot[40]; ld.local.u32 %r1, [%rd1];"
    report = kl.read_ptx(module(kernel(body, name, BOUNDED)), ptxas=False)
    assert severities(report, name) == {"PTX001": "error"}


MMA = (
    "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%f1,%f2,%f3,%f4}, {%r1,%r2}, {%r3}, {%f1,%f2,%f3,%f4};"
)


@pytest.mark.parametrize(("body", "per_load"), [(product(64, 4), 16), (product(2, 1, MMA), 64)])
def test_registers_in_a_dense_loop_are_information_until_they_spill(body, per_load):
    tuned = read(body, ".maxntid 256", ptxas=log(registers=200))
    assert (severities(tuned)["PTX005"], severities(tuned)["PTX006"]) == ("info", "info")
    assert tuned.frame["arithmetic_per_load"].tolist() == [per_load]
    assert "smaller tiles per" not in repr(tuned)
    assert severities(read(body, ".maxntid 256", ptxas=log(registers=255, stores=400)))["PTX006"] == "warning"
    assert severities(read(product(2, 4), ".maxntid 256", ptxas=log(registers=200)))["PTX005"] == "warning"


def test_a_division_before_the_main_loop_is_a_note():
    divide = "div.u32 %r1, %r1, %r2;"
    assert severities(read(divide + product(4), BOUNDED)) == {"PTX004": "info"}
    assert severities(read(product(1, step=divide), BOUNDED)) == {"PTX004": "warning"}


@pytest.mark.parametrize(
    ("bounds", "registers", "advice"),
    [
        ("", 255, "No thread can have more"),
        ("", 32, "-maxrregcount if the build sets it"),
        (".maxntid 256 .minnctapersm 4", 64, "Loosen the launch bounds"),
        (".maxntid 1024", 64, "Use fewer threads"),
        (".maxnreg 40", 40, "Raise its cap of 40"),
    ],
)
def test_the_cure_for_spills_fits_the_kernel(bounds, registers, advice):
    cure = found(read(bounds=bounds, ptxas=log(registers=registers, stores=8)))["PTX002"].help
    assert advice in cure
    assert ("Loosen" in cure) == ("minnctapersm" in bounds)


def test_an_assert_is_no_call_to_inline_and_an_undeclared_callee_no_pointer():
    asserts = kl.read_ptx(
        module(".extern .func __assertfail();", kernel("call __assertfail, ();")), ptxas=False
    )
    assert found(asserts) == {}
    direct = found(read("call (%r1), _optix_get_launch_index_x, ();"))["PTX010"]
    assert direct.message.endswith(": _optix_get_launch_index_x.")
    assert "__forceinline__" not in direct.help
    assert "a function pointer" in found(read("call (%r1), target, (), prototype;"))["PTX010"].message


def test_the_finding_has_the_tables_figure_for_local_memory():
    body = ".local .b8 depot[36]; ld.local.u32 %r1, [%rd1];"
    assert "40 B of local memory per thread (36 B declared;" in repr(read(body, ptxas=log(stack=40)))


@pytest.mark.parametrize(("bounds", "block"), [(".maxntid 128", (32, 8)), (".reqntid 128", 64)])
def test_a_block_that_the_bounds_forbid_cannot_launch(bounds, block):
    report = read(bounds=bounds, block_size=block)
    assert (report.frame["blocks_per_sm"][0], severities(report)) == (0, {"PTX006": "error"})
    assert "k on sm_80 cannot launch" in repr(report)


@needs_nvrtc
@pytest.mark.parametrize("arch", ["sm_86", "sm_120"])
def test_fp64_is_a_fault_only_where_the_data_is_not_double(arch):
    bodies = {
        "scales_doubles": ("double *x, double a", "x[0] *= a;", "info"),
        "sums_into_a_double": ("float *x, double *s", "atomicAdd(s, x[0] * 2.0);", "info"),
        "narrows": ("double *x, float *y, float a", "y[0] = x[0] * a;", "info"),
        "literal": ("float *x", "x[0] *= 0.1;", "error"),
        "iterates": ("int *n", "for (double z = n[0]; z < 4.0; z = z * z + 0.1) ++n[1];", "info"),
        "iterates_a_float": ("int *n", "for (float z = n[0]; z < 4.0; z = z * z + 0.1) ++n[1];", "error"),
        "grey": ("int *x, int n", "for (int i = 0; i < n; ++i) x[i] = exp(x[i] * 0.3) * 9;", "error"),
        "double_scalar": ("float *x, double a", "x[0] *= a;", "error"),
        "double_sine": ("float *x", "x[0] = sin(x[0] * 0.1);", "error"),
        "double_power": ("float *x", "x[0] = pow(x[0], 1.5);", "error"),
        "from_an_integer": ("float *x, long *n", "x[0] = n[0] * 0.1;", "error"),
    }
    source = "".join(
        f'extern "C" __global__ void {k}({p}) {{ {body} }}\n' for k, (p, body, _) in bodies.items()
    )
    report = kl.compile_cuda(source, arch=arch, ptxas=False)
    assert {name: severities(report, name)["PTX003"] for name in bodies} == {
        k: v[2] for k, v in bodies.items()
    }


def test_a_kernel_that_cannot_be_probed_keeps_its_other_findings():
    report = read("teleport.u32 %r1; div.u32 %r1, %r1, %r2;" + holding(1), BOUNDED)
    assert severities(report).keys() == {"PTX004"}
    assert "unknown" in repr(report) or report.accesses["sectors_per_request"].isna().all()


def test_a_performance_warning_goes_to_its_own_kernel_and_architecture():
    warning = (
        "ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async instructions are serialized "
        "due to function calls in the function 'b'\n"
    )
    start = "ptxas info    : 0 bytes gmem\n"
    saved = warning + start + log("a", "sm_90a") + log("b", "sm_90a") + start + log("b", "sm_100")
    text = module(kernel(name="a"), kernel(name="b"), target="sm_90a")
    report = kl.read_ptx(text, ptxas=saved)
    assert report.findings[["name", "code", "severity"]].to_numpy().tolist() == [["b", "PTX013", "warning"]]
    assert "serialized due to function calls." in report.findings["message"][0]
    assert kl.read_ptx(text, ptxas=saved, arch="sm_100").findings.empty


def test_one_ranking_serves_the_headline_the_table_and_the_explorer():
    spills = {"crowded": 0, "small": 492, "large": 4608}
    saved = "".join(log(name, registers=64 if n else 255, stores=n) for name, n in spills.items())
    report = kl.read_ptx(module(*(kernel(name=name) for name in spills)), ptxas=saved)
    headline, _, _, *rows = repr(report).splitlines()
    assert "large likely loses most to register spills" in headline
    assert [row.split()[0] for row in rows[:3]] == ["large", "small", "crowded"]
    assert report.findings["name"].unique().tolist() == ["large", "small", "crowded"]
    menu = report.explore().controls["kernel"]
    assert (menu.value, [at for _, at in menu.options]) == (2, [2, 1, 0])
