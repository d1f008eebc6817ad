"""Tables as people type them, and outputs as people join them."""

import io
from itertools import permutations

import pandas as pd
import pytest

import kernlab as kl
from kernlab.core.inputs import HEAD_BYTES
from tests.gemm import samples
from tests.gemm.test_readers import read, values


def both_ways(text):
    """The sweep of a file, which its DataFrame must agree with."""
    sweep = read(text)
    pd.testing.assert_frame_equal(sweep.best(), kl.GemmSweep(pd.read_csv(io.StringIO(text))).best())
    return sweep


@pytest.mark.parametrize(
    ("header", "small", "large"),
    [
        ("shape", "8x8x8", "16×16×16"),
        ("problem_size", '"(8, 8, 8)"', "M=16 N=16 K=16"),
        ("matrix_size", "8", "16"),
        ("N", "8", "16"),
        ("size_m,size_n,size_k", "8,8,8", "16,16,16"),
    ],
)
def test_a_shape_is_never_taken_for_a_setting(header, small, large):
    best = both_ways(f"{header},kernel,time_ms\n{small},x,1\n{small},y,2\n{large},x,4\n{large},y,3\n").best()
    assert values(best, "m", "n", "k", "algorithm") == [(8, 8, 8, "x"), (16, 16, 16, "y")]


def test_problems_known_only_by_name_stay_apart():
    best = both_ways("layer,kernel,time_ms\nffn,x,1\nffn,y,2\nqkv,x,4\nqkv,y,3\n").best()
    assert values(best, "qualifier", "algorithm") == [("ffn", "x"), ("qkv", "y")]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("time_ms_std,time_ms_median", "0.1,2"),
        ("compile_time_s,tflops", "30,1"),
        ("peak_tflops,tflops", "312,1"),
        ("cublas_ms,tflops", "9,1"),
        ("time,kernel_ms", "1700000000,2"),
        ("std_ms,triton_ms", "0.1,2"),
        ("us_per_iter", "2000"),
    ],
)
def test_only_the_products_own_time_is_its_time(header, cells):
    assert both_ways(f"m,n,k,algorithm,{header}\n1000,1000,1000,x,{cells}\n").frame.time_ms[0] == 2


@pytest.mark.parametrize(
    ("header", "good", "bad", "status"),
    [
        ("result", "PASS", "FAIL", "incorrect"),
        ("is_correct", "True", "False", "incorrect"),
        ("correctness", "✓", "✗", "incorrect"),
        ("validation,pass,result", "valid,fwd,0", "Invalid,fwd,0", "incorrect"),
        ("pass", "1", "0", "incorrect"),
        ("valid,passed", "1,1", "0,1", "incorrect"),
        ("status", "no_error", "compile_error", "failed"),
        ("status", "OK", "FAIL (mismatch)", "incorrect"),
    ],
)
def test_a_row_marked_as_bad_never_wins(header, good, bad, status):
    sweep = both_ways(f"m,n,k,algorithm,time_ms,{header}\n8,8,8,x,2,{good}\n8,8,8,y,1,{bad}\n")
    assert list(sweep.frame.status) == ["ok", status]


@pytest.mark.parametrize(
    ("header", "first", "second", "column", "expected"),
    [
        ("in_dtype,out_dtype", "fp16,fp32", "bf16,fp32", "dtype_b", ["float16", "bfloat16"]),
        ("dtype,out_dtype", "fp16,fp32", "fp16,fp16", "dtype_c", ["float32", "float16"]),
        ("transA,transB", "NoTrans,Trans", "CUBLAS_OP_T,no", "layout", ["NT", "TN"]),
        ("a_layout,b_layout", "row,col", "ColumnMajor,RowMajor", "layout", ["TN", "NT"]),
    ],
)
def test_types_and_layouts_make_different_problems(header, first, second, column, expected):
    sweep = both_ways(f"m,n,k,algorithm,time_ms,{header}\n8,8,8,x,2,{first}\n8,8,8,x,1,{second}\n")
    assert list(sweep.frame[column]) == expected
    assert len(sweep.best()) == 2


@pytest.mark.parametrize(
    "text",
    [
        "name,m,n,k,cuda_ms,triton_ms\nqkv,8,8,8,2,1\n",
        "M,N,K,cuda_ms,cuda_std_ms,triton_ms,max_err,triton_speedup\n8,8,8,2,0.1,1,0.01,2\n",
        "shape,CUDA (ms),Triton (ms)\n8x8x8,2,1\n",
    ],
)
def test_a_wide_table_has_a_series_for_each_measurement_only(text):
    assert [name.lower() for name in both_ways(text).frame.algorithm] == ["cuda", "triton"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m,n,k,algorithm,time_ms\n8,8,8,x,1\n,,,y,2\n", "each row needs its own"),
        ("m,n,k,algorithm,time_ms,correct\n8,8,8,x,1,almost\n", "'almost', not a status"),
        ("m,n,k,x_ms,y_ms\n8,8,8,1O.5,2\n", "'1O.5', not a number"),
        ("m,n,k,algorithm,x_tflops,y_tflops\n8,8,8,z,1,2\n8,8,8,w,2,1\n", "several columns"),
    ],
)
def test_what_could_mislead_is_refused(text, message):
    with pytest.raises(kl.InputError, match=message):
        read(text)


@pytest.mark.parametrize("names", [["#1", "#2"], ["=x", "-O3"], [str(10**17 + at) for at in range(1200)]])
def test_odd_names_survive_reading_and_export(names, tmp_path):
    sweep = read("algorithm,m,n,k,time_ms\n" + "".join(f"{name},8,8,8,1\n" for name in names))
    assert list(kl.read_gemm(sweep.to_csv(tmp_path / "out.csv")).frame.algorithm) == names


def test_a_column_of_kernels_beside_the_algorithms_tells_them_apart():
    sweep = both_ways("m,n,k,algorithm,kernel,time_ms\n8,8,8,triton,x,1\n8,8,8,triton,y,2\n")
    assert list(sweep.frame.algorithm) == ["triton kernel=x", "triton kernel=y"]


@pytest.mark.parametrize(
    "tools", list(permutations(sorted(set(samples.ALL) - {"table", "triton", "kernel-tuner"}), 2))
)
def test_a_log_of_two_tools_gives_the_rows_of_both(tools):
    texts = [samples.ALL[tool] for tool in tools]
    joined, apart = (kl.read_gemm(source).frame for source in ("".join(texts), texts))
    assert sorted(values(joined, "tool", "algorithm")) == sorted(values(apart, "tool", "algorithm"))


def test_a_wide_and_a_long_table_in_one_file():
    assert list(read(samples.TRITON + samples.TABLE).frame.tool) == ["triton"] * 4 + ["table"] * 6


def test_a_list_of_shapes_in_a_folder_is_skipped(tmp_path):
    (tmp_path / "shapes.csv").write_text("m,n,k,dtype\n8,8,8,fp16\n")
    (tmp_path / "times.csv").write_text(samples.TRITON)
    assert "shapes.csv" in kl.read_gemm(tmp_path).notes[0]


@pytest.mark.parametrize("reader", [kl.read_sweep, kl.read_gemm])
def test_big_endian_columns_are_read(reader):
    table = pd.DataFrame({"m": [8, 16], "n": 8, "k": 8, "time_ms": [1.0, 2.0], "spread": [0.1, 0.2]})
    swapped = table.astype({"m": ">i8", "time_ms": ">f8", "spread": ">f8"})
    pd.testing.assert_frame_equal(reader(swapped).frame, reader(table).frame)


def test_sweeps_frames_and_files_are_read_together(tmp_path):
    sweep = read(samples.CUTLASS, device="T4")
    indexed = sweep.frame.assign(device="L4", x=pd.arrays.SparseArray([0] * 7)).set_index(["n", "k"])
    indexed["day"] = pd.date_range("2025-01-01", periods=7, unit="s")
    joined = kl.read_gemm([sweep, indexed, samples.CUTLASS], device="A10")
    assert list(joined.frame.device) == ["T4"] * 7 + ["L4"] * 7 + ["A10"] * 7
    assert set(joined.frame.k) == {500}
    pd.testing.assert_frame_equal(kl.read_gemm(joined.save(tmp_path / "all.kernlab")).frame, joined.frame)


@pytest.mark.parametrize(
    "last", ["9,8,8,x,1", "9,8,8,x,OOM", '9,8,8,"x,y",1', '9,8,8,"x",1', "9,8,8,\x1b[1mx,1", "9,8,8,é,1"]
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_large_file_reads_as_its_text_does(last, end, tmp_path):
    rows = [f"8,8,8,{'x' * 200}{at},{at}.5" for at in range(HEAD_BYTES // 200)]
    text = end.join(["A title", "m,n,k,algorithm,time_ms", *rows, last, ""])
    (path := tmp_path / "large.csv").write_bytes(text.encode())
    columns = "m", "algorithm", "status", "time_ms"
    assert values(kl.read_gemm(path).frame, *columns) == values(read(text).frame, *columns)


def test_ckprofiler_names_the_output_type_which_narrower_operands_do_not_get():
    assert set(read(samples.CKPROFILER).frame.dtype_a) == {"bfloat16"}
    fp8 = read(samples.CKPROFILER.replace("70 GB/s", "55 GB/s"), dtype="e4m3")
    assert values(fp8.best(), "dtype_a", "dtype_c") == [("float8_e4m3fn", "bfloat16")]


def test_ckprofiler_logs_without_shapes_are_not_repeats():
    logs = [f"Perf: {ms} ms, 4 TFlops, 14 GB/s, DeviceGemmXdl\n" for ms in (1, 9)]
    assert list(kl.read_gemm(logs).best().time_ms) == [1, 9]


@pytest.mark.parametrize("setting", ["BLOCK_M", "tile_w", "smem_bytes", "unroll_max", "knob", "version"])
@pytest.mark.parametrize("more", [{}, {"tool": "own", "dtype_a": "fp16", "status": "ok"}])
def test_rows_that_differ_in_a_setting_are_never_merged(setting, more):
    table = {"m": 64, "n": 64, "k": 64, "algorithm": ["mine"] * 3 + ["vendor"], setting: [16, 32, 64, 0]}
    best = kl.read_gemm(pd.DataFrame(table | {"time_ms": [1.0, 5, 9, 2]} | more)).best()
    assert values(best, "algorithm", "candidates") == [(f"mine {setting}=16", 4)]


def test_types_and_devices_are_known_by_their_values_and_a_utilisation_is_no_setting():
    rows = "8,8,8,fp16,T4,a,97,1\n8,8,8,fp16,T4,a,98,3\n8,8,8,bf16,T4,a,97,4\n8,8,8,bf16,L4,a,97,5\n"
    best = both_ways(f"m,n,k,prec,box,impl,gpu_util,time_ms\n{rows}").best()
    assert values(best, "device", "dtype_a", "time_ms") == [
        ("L4", "bfloat16", 5),
        ("T4", "bfloat16", 4),
        ("T4", "float16", 2),
    ]


@pytest.mark.parametrize("cublas", [["20", "21", "22", "23"], ["20.5"] * 4])
def test_every_series_without_a_unit_is_read_wherever_the_shape_stands(cublas):
    rows = "".join(f"A100,{8 << at},8,8,fp16,{each},16.5\n" for at, each in enumerate(cublas))
    assert set(read(f"gpu,M,N,K,dtype,cublas,mine\n{rows}", unit="ms").frame.algorithm) == {"cublas", "mine"}


def test_the_advice_for_a_size_under_another_name_gives_the_right_times():
    text = "batch_size,N,K,library,tflops\n500,1000,1000,a,1\n1000,1000,1000,a,4\n"
    with pytest.raises(kl.InputError, match=r"shape=\('batch_size', None, None\)"):
        read(text)
    for shape in [("batch_size", None, None), (None, 1000, 1000)]:
        assert values(read(text, shape=shape).best(), "m", "time_ms") == [(500, 1), (1000, 0.5)]


def test_a_column_on_which_the_winner_depends_is_asked_about():
    text = "m,n,k,epilogue,impl,time_ms\n8,8,8,relu,a,1\n8,8,8,relu,b,2\n8,8,8,gelu,a,4\n8,8,8,gelu,b,3\n"
    with pytest.raises(kl.InputError, match=r"problem='epilogue'.*settings=\['epilogue'\]"):
        read(text)
    assert list(read(text, problem="epilogue").best().algorithm) == ["b", "a"]
    assert list(read(text, settings="epilogue").best().algorithm) == ["a epilogue=relu"]


@pytest.mark.parametrize(
    "text", ["N,Triton (ms)\n1024,0.012\n2048,0.023\n4096,0.045\n", "N,Triton (GB/s)\n8,1.5\n"]
)
def test_another_kernels_table_is_sent_to_read_sweep(text):
    with pytest.raises(kl.InputError, match="read_sweep"):
        read(text)
    assert list(read("N,Triton (ms)\n1024,0.007\n2048,0.027\n4096,0.2\n").frame.k) == [1024, 2048, 4096]


@pytest.mark.parametrize(("flag", "expected"), [("False", False), ("True", True)])
def test_a_column_that_allows_tf32(flag, expected):
    assert read(f"M,N,K,dtype,time_ms,allow_tf32\n8,8,8,fp32,1,{flag}\n").frame.too_good[0] == expected
