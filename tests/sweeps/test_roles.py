"""Each column of a user's table gets one role, and what cannot be told is asked."""

import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernlab as kl
from tests.gemm.test_readers import values


def read(text, **arguments):
    """The sweep of a file, which its DataFrame must agree with."""
    sweep, other = (kl.read_sweep(each, **arguments) for each in (text, pd.read_csv(io.StringIO(text))))
    pd.testing.assert_frame_equal(sweep.best(), other.best())
    assert sweep.roles == other.roles
    return sweep


@pytest.mark.parametrize(
    ("text", "roles", "winners"),
    [
        ("radius,approach,ms\n1,x,2\n1,y,1\n3,x,3\n3,y,4\n", "problem name time", "y x"),
        (
            "kernel,provider,n,ms\nsoft,x,8,2\nsoft,y,8,1\nnorm,x,8,3\nnorm,y,8,4\n",
            "problem name problem time",
            "x y",
        ),
        ("n,impl,wall_ms,gpu_ms\n8,x,5,1\n8,y,3,2\n", "problem name other time", "x"),
        (
            "n,impl,time_ms,torch_ms,speedup\n8,x,5,4,0.8\n8,y,6,4,0.67\n",
            "problem name time time other",
            "torch",
        ),
        (
            "n,impl,mean_ms,std_ms,min_ms\n8,x,5,0.1,4\n8,y,4.5,0.2,4.4\n",
            "problem name time other other",
            "y",
        ),
        (
            "n,impl,time_ms,h2d_ms,verify_ms\n8,x,2,0.1,30\n8,y,1,0.1,40\n",
            "problem name time other other",
            "y",
        ),
        (
            "n,eager_ms,torch_compile_ms,mine_ms,mine_ok\n8,3,2,1,False\n",
            "problem time time time check",
            "torch_compile",
        ),
        ("n,vendor_ms,mad_kernel_ms,error_corrected_ms\n8,3,1,2\n", "problem time time time", "mad_kernel"),
        ("way,n,BLOCK,ms\nx,8,,3\ny,8,1,2\ny,8,2,4\n", "name problem setting time", ["y BLOCK=1"]),
        ("n,impl,occupancy,ms\n8,x,1,3\n8,x,2,1\n8,y,,2\n", "problem name setting time", ["x occupancy=2"]),
        ("n,cpu_ms,gpu_ms\n8,3,2\n", "problem time time", "gpu"),
        ("n,unroll,time_ms\n8,1,1\n8,2,0.5\n", "problem setting time", "unroll=2"),
        ("p,x_ms,y_ms\n0.13,1,2\n0.57,3,2\n", "problem time time", "x y"),
        ("n,impl,ms,code_size\n8,x,1,100\n8,y,2,200\n", "problem name time other", "x"),
        ("n,impl,ms,error\n8,x,1,out of memory\n8,y,2,\n", "problem name time check", "y"),
        ("n,impl,ms,mismatches\n8,x,1,3\n8,y,2,0\n", "problem name time check", "y"),
        ("n,impl,ms,sanity\n8,x,1,FAIL\n8,y,2,PASS\n", "problem name time check", "y"),
        ("n,Triton [FP8] (TFLOPS),Flash-2 (TFLOPS)\n8,1.5,2.5\n", "problem time time", "Flash-2"),
        (
            "n,x (Runtime (ms)),y (Runtime (ms)),x-min (Runtime (ms))\n8,5,4,3\n",
            "problem time time other",
            "y",
        ),
        ("n,x (tokens/s),y (tokens/s)\n8,5,6\n", "problem time time", "y"),
        *(
            (f"{name},impl,ms\n1,x,2\n1,y,1\n2,x,3\n2,y,4\n", "problem name time", "y x")
            for name in ("bench_config", "vector_size", "cuda_version", "file", "id")
        ),
        ("backend,method,ms\nx,fwd,2\ny,fwd,1\nx,bwd,3\ny,bwd,4\n", "name problem time", "x y"),
        ("mode,N,x_ms,y_ms\nfwd,8,2,1\nbwd,8,3,4\n", "problem problem time time", "x y"),
        ("id,n,impl,ms\n1,8,x,2\n2,8,y,1\n", "other problem name time", "y"),
        ("n,impl,config,ms\n8,x,a,2\n8,x,b,1\n8,y,,3\n", "problem name setting time", ["x config=b"]),
        ("n,impl,elem/us\n8,x,5\n8,y,6\n", "problem name time", "y"),
        ("n,impl,time/s\n8,x,5\n8,y,6\n", "problem name time", "x"),
        ("n,impl,time,unit\n8,x,5,us\n8,y,1,ms\n", "problem name time other", "x"),
        ("n,impl,run1_ms,run2_ms,run3_ms\n8,x,1,5,5\n8,y,2,2,9\n", "problem name time time time", "y"),
        ("n,impl,attempt,ms\n8,x,1,1\n8,x,2,5\n8,y,1,2\n8,y,2,2\n", "problem name other time", "y"),
        ("n,BM,nw,ms\n8,1,4,2\n8,1,8,1\n8,2,4,3\n", "problem setting setting time", ["BM=1 nw=8"]),
        ("kernel,backend,ms\nsoft,x,2\nsoft,y,1\nnorm,x,3\nnorm,y,4\n", "problem name time", "x y"),
        ("kernel,backend,ms\nmine,x,2\nfused,x,1\neager,y,3\n", "name other time", "fused"),
        ("n,impl,ms,tensor_cores\n8,x,1,True\n8,y,2,False\n", "problem name time other", "x"),
        ("n,impl,ms\n8,baseline,2\n8,error_corrected,1\n", "problem name time", "error_corrected"),
    ],
)
def test_roles_and_winners(text, roles, winners):
    sweep = read(text)
    assert list(sweep.roles.values()) == roles.split()
    assert list(sweep.best().algorithm) == (winners.split() if isinstance(winners, str) else winners)
    assert "How the columns were read" in repr(sweep)


@pytest.mark.parametrize(
    ("text", "message", "arguments", "winners"),
    [
        ("n,impl,fwd_ms,bwd_ms\n8,x,5,1\n8,y,3,2\n", "time='fwd_ms'", {"time": "fwd_ms"}, ["y"]),
        (
            "n,eager_ms,compile_ms\n8,2,1\n",
            r"time=\['eager_ms', 'compile_ms'\]",
            {"time": ["eager_ms", "compile_ms"]},
            ["compile"],
        ),
        ("n,impl,time_ms,part_ms\n8,x,2,1\n", "time='time_ms'", {"time": "time_ms"}, ["x"]),
        ("op,way,ms\ng,x,2\ng,y,1\nr,x,3\nr,y,4\n", "algorithm='way'", {"algorithm": "way"}, ["y", "x"]),
        ("n,who,cost\n8,x,1\n8,y,2\n", "time= and unit=", {"time": "cost", "unit": "us"}, ["x"]),
        ("N,x (),y ()\n8.0,1.5,2.5\n", "unit=", {"unit": "GB/s"}, ["y"]),
        (
            "n,x_fwd_ms,x_bwd_ms,y_fwd_ms\n8,2,5,1\n",
            "backward",
            {"time": ["x_fwd_ms", "y_fwd_ms"]},
            ["y_fwd"],
        ),
        ("n,impl,ms,sane\n8,x,1,no\n8,y,2,yes\n", "check='sane'", {"check": "sane"}, ["y"]),
        ("n,impl,iters,total_ms\n8,x,9,9\n8,y,1,2\n", "divide by them", {"time": "total_ms"}, ["y"]),
        (
            "kernel,variant,ms\ng,x,2\ng,y,1\nr,x,3\nr,y,4\n",
            "='variant'",
            {"algorithm": "variant"},
            ["y", "x"],
        ),
        ("n,impl,ms,status\n8,x,1,cold\n", "other='status'", {"other": "status"}, ["x"]),
    ],
)
def test_the_error_names_the_argument_that_settles_it(text, message, arguments, winners):
    with pytest.raises(kl.InputError, match=message):
        kl.read_sweep(text)
    assert list(read(text, **arguments).best().algorithm) == winners


@pytest.mark.parametrize(
    ("word", "status"),
    [
        *((word, "ok") for word in ("no mismatch", "0 errors", "reference", "PASS (max error 1e-3)")),
        ("3 mismatches", "incorrect"),
        ("10 errors", "failed"),
        ("ok, but 2 mismatches", "incorrect"),
    ],
)
def test_status_words(word, status):
    assert kl.Sweep(pd.DataFrame({"n": [8], "ms": 1.0, "status": word})).frame.status[0] == status


@pytest.mark.parametrize(
    "column",
    [
        "matches_ref False True",
        "within_tol 0 1",
        "correctness 0.0 1.0",
        "has_nan True False",
        "exit_code 139 0",
        "numerics ❌ ✅",
        "test NG OK",
        "max_err inf 1e-6",
        "notes WRONG ",
    ],
)
def test_a_fast_result_that_failed_its_check_does_not_win(column):
    name, bad, good = column.split(" ")
    assert list(read(f"n,impl,ms,{name}\n8,x,1,{bad}\n8,y,2,{good}\n").best().algorithm) == ["y"]


def test_a_cell_that_holds_a_unit_is_no_header_and_memory_is_no_time():
    text = "kernel_name,kernel_provider,metric_unit,x,y_50\nrms,a,ms,8,2.5\nrms,b,ms,8,1.5\n"
    assert list(read(text, time="y_50").best().algorithm) == ["b"]
    with pytest.raises(kl.InputError, match="'MB', not a unit of time"):
        kl.read_sweep(f"{text}rms,a,MB,8,0.5\n", time="y_50")


def test_arguments_override_names_and_must_name_columns():
    text = "n,BLOCK,impl,ms\n8,1,x,1\n8,1,y,2\n8,2,x,4\n8,2,y,3\n"
    assert list(read(text).best().algorithm) == ["x BLOCK=1"]
    assert list(read(text, problem=["n", "block"]).best().algorithm) == ["x", "y"]
    assert list(read(text, settings=[]).best().time_ms) == [2.5]
    for wrong in ({"problem": "rows"}, {"problem": "n", "settings": "n"}):
        with pytest.raises(kl.InputError, match=r"no column 'rows'|two roles"):
            kl.read_sweep(text, **wrong)


def test_problems_keep_their_types_and_sort_as_numbers():
    table = {"shape": ["128x8", "64x8", "4K", "512"], "causal": True, "p": 0.5, "seq_len": 7, "ms": 1.0}
    best = kl.read_sweep(pd.DataFrame(table)).best()
    assert list(best["shape"]) == ["64x8", "128x8", "512", "4K"]
    assert [best[name].dtype for name in ("causal", "p", "seq_len")] == ["bool", "float64", "int64"]


def test_a_row_without_its_problem_is_refused():
    with pytest.raises(kl.InputError, match="each row needs its own"):
        kl.read_sweep("n,impl,ms\n8,x,1\n,y,2\n16,x,1\n,y,2\n")


def test_tables_of_one_setting_each_are_not_taken_for_repeats():
    parts = [
        pd.DataFrame({"n": [8], "impl": "x", "tile": tile, "ms": ms}) for tile, ms in [(1, 1.0), (2, 9.0)]
    ]
    assert values(kl.read_sweep(parts).best(), "algorithm", "time_ms") == [("x tile=1", 1)]


@settings(max_examples=30)
@given(
    st.sets(st.tuples(st.sampled_from([8, 16]), st.sampled_from("xy"), st.integers(1, 3)), min_size=1),
    st.randoms(),
)
def test_rows_that_differ_in_an_unknown_column_are_never_merged(keys, random):
    rows = [(*key, 1 + at / 7) for at, key in enumerate(sorted(keys))]
    table = pd.DataFrame(rows, columns=["n", "impl", "foo", "time_ms"])
    columns = random.sample(list(table), 4)
    assert kl.read_sweep(table[columns]).best().candidates.sum() == len(rows)


def test_a_column_that_may_be_a_bound_or_a_kernel_is_asked_about():
    table = "n,naive_ms,tiled_ms,{}\n64,3.0,2.0,1.0\n128,6.0,4.0,2.0\n"
    assert set(kl.read_sweep(table.format("ideal_ms")).best()["algorithm"]) == {"tiled"}
    with pytest.raises(kl.InputError, match="ideal_tile_ms"):
        kl.read_sweep(table.format("ideal_tile_ms"))


@pytest.mark.parametrize(
    ("models", "role"),
    [
        ("triton_v1 triton_v2", "name"),
        ("eager compiled", "name"),
        ("Model ModelNew", "name"),
        ("llama-7b llama-13b", "problem"),
        ("torch_bert torch_gpt2", "problem"),
    ],
)
def test_a_model_is_a_rival_only_if_it_is_named_like_an_implementation(models, role):
    sweep = read("n,model,time_ms\n1,{0},2\n1,{1},1\n2,{0},3\n2,{1},4\n".format(*models.split()))
    assert sweep.roles["model"] == role
    assert any("algorithm='model'" in note for note in sweep.notes) == (role == "problem")
