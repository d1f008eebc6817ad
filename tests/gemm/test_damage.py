"""Files as people save them, files that are cut or damaged, and names that are not harmless."""

import io
import random
import re

import pandas as pd
import pytest

import kernlab as kl
from tests.gemm import samples


def essence(data):
    frame = kl.read_gemm(io.BytesIO(data if isinstance(data, bytes) else data.encode())).frame
    table = frame[["m", "n", "k", "batch", "layout", "dtype_a", "algorithm", "status", "time_ms", "too_good"]]
    return table.assign(algorithm=table.algorithm.str.lower())


def spreadsheet(text, sep=";", quote=""):
    """Rows padded to one width, with decimal commas."""
    rows = [line.split(",") for line in text.splitlines()]
    width = max(map(len, rows))
    rows = [
        [re.sub(r"^( *-?\d+)\.(\d+)$", r"\1,\2", cell) for cell in row] + [""] * (width - len(row))
        for row in rows
    ]
    return "".join(sep.join(f"{quote}{cell}{quote}" for cell in row) + "\r\n" for row in rows)


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "colours": lambda text: "".join(f"\x1b[32m{line}\x1b[0m\n" for line in text.splitlines()),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last newline": str.rstrip,
    "title": lambda text: f"Sweep of 3 May, second try\n\n{text}",
}
SPREADSHEET = {
    "semicolons": spreadsheet,
    "tabs": lambda text: spreadsheet(text, "\t"),
    "quoted": lambda text: spreadsheet(text, ",", '"'),
    "upper": str.upper,
    "lower": str.lower,
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("tool", samples.ALL)
def test_any_way_of_saving_gives_the_same_result(tool, how):
    pd.testing.assert_frame_equal(essence(SAVED[how](samples.ALL[tool])), essence(samples.ALL[tool]))


@pytest.mark.parametrize("how", SPREADSHEET)
@pytest.mark.parametrize("tool", samples.DELIMITED)
def test_a_trip_through_a_spreadsheet_gives_the_same_result(tool, how):
    pd.testing.assert_frame_equal(essence(SPREADSHEET[how](samples.ALL[tool])), essence(samples.ALL[tool]))


def test_thousands_separators_are_settled_by_other_numbers_or_refused():
    header = "m;n;k;algorithm;time_ms\n"
    assert list(essence(header + "1.024;8;8;a;1.234\n8;8;8;a;0,5\n").time_ms) == [1234, 0.5]
    assert list(essence(header + "1,024;8;8;a;1.234\n8;8;8;a;0.5\n").m) == [1024, 8]
    with pytest.raises(kl.InputError, match=r"line 2: '1,234' may have a decimal mark or a thousands"):
        essence(header + "8;8;8;a;1,234\n")


def test_a_column_keeps_its_own_decimal_mark():
    table = pd.DataFrame({"n": [1, 2, 3], "time_ms": [1.234, 0.125, "OOM"], "spread": [0.1, 0.2, 0.3]})
    saved = table.to_csv(sep=";", decimal=",", index=False)
    assert kl.read_sweep(saved).frame.time_ms[:2].tolist() == [1.234, 0.125]
    tiles = 'n,tile,time_ms\n8,"64,64",1.234\n8,"32,32",0.5\n'
    assert kl.read_sweep(tiles).frame.time_ms.tolist() == [1.234, 0.5]
    titled = "CUDA;12.4\nn;time_ms\n1;0,5\n2;0,25\n3;1,234\n"
    assert kl.read_sweep(titled).frame.time_ms.tolist() == [0.5, 0.25, 1.234]


@pytest.mark.parametrize("sizes", [2, 6000])
@pytest.mark.parametrize(("sep", "decimal"), [(";", ","), (";", "."), ("\t", ","), (",", ".")])
def test_a_tile_is_no_decimal_number(sizes, sep, decimal):
    times = {"128,16": 0.5, "128,160": 1.234, "128,128": 2.25}
    rows = [(n, tile, n * time) for n in range(1, sizes + 1) for tile, time in times.items()]
    table = pd.DataFrame(rows, columns=["n", "block_tile", "time_ms"]).round(3)
    frame = kl.read_sweep(table.to_csv(sep=sep, decimal=decimal, index=False)).frame
    assert frame.algorithm.tolist() == kl.read_sweep(table).frame.algorithm.tolist()
    assert frame.algorithm.nunique() == 3
    assert frame.time_ms.tolist() == table.time_ms.tolist()


def test_a_kernel_named_tile_keeps_its_times():
    frame = kl.read_sweep("n;naive;tile\n1;2,5;1,25\n2;4,75;2,4\n", unit="ms").frame
    assert frame.time_ms[frame.algorithm == "tile"].tolist() == [1.25, 2.4]


@pytest.mark.parametrize(
    "table",
    [
        "n;time_ms;spread\n1;0,5;0,1\n2;0.5;0,2\n3;1.234;0,3\n",
        "n;time_ms;spread\n1;1.234;0,1\n2;OOM;0,2\n3;OOM;0.3\n",
        'n,pair,time_ms\n8,"64,64",1.234\n8,"32,32",2.345\n',
    ],
)
def test_a_number_between_two_notations_is_refused(table):
    with pytest.raises(kl.InputError, match=r"'1\.234' may have a decimal mark or a thousands"):
        kl.read_sweep(table)


@pytest.mark.parametrize(
    ("tool", "until"),
    [
        ("cugemmprof", "CUBLAS_GEMM_ALGO1_TENSOR_OP, 0.0"),
        ("cugemmprof", "CUBLASLT_MATMUL_TILE_12"),
        ("cutlass", "cutlass_simt_sgemm_32x32,inc"),
        ("hipblaslt-bench", "hipblaslt-Gflops,us\n"),
        ("hipblaslt-bench", "16000,12"),
        ("hipblaslt-bench", "[1]:transA,tra"),
        ("rocblas-bench", "N,N,100,100"),
        ("ckprofiler", "0.25 ms, 8 TF"),
        ("tunableop", "nn_100_100_100_B_8"),
        ("triton", "2000.000000,1000.0"),
        ("table", "2048,1024,512,fp16,tri"),
        ("kernel-tuner", '"time": 1.0'),
        ("inductor", "BLOCK_M=3"),
        ("inductor", "  mm 0.04"),
    ],
)
def test_a_file_cut_inside_a_record_is_refused_with_its_line(tool, until):
    text = samples.ALL[tool]
    text = text[: text.index(until) + len(until)]
    with pytest.raises(kl.InputError, match="cut off") as raised:
        essence(text)
    assert raised.value.line == text.rstrip().count("\n") + 1


def test_a_bad_cell_is_reported_with_its_file_and_line(tmp_path):
    (tmp_path / "a.csv").write_text(samples.CUTLASS)
    (tmp_path / "b.csv").write_text(samples.CUTLASS.replace("4096", "40x6", 1))
    with pytest.raises(kl.InputError, match=r"b\.csv, line 6: column 'm' holds '40x6'"):
        kl.read_gemm(tmp_path)


@pytest.mark.parametrize(
    "text", ["", "hello\n", "a,b\n1,2\n", samples.CUTLASS_HEADER, samples.CUGEMMPROF_HEADER]
)
def test_a_file_without_results_is_refused_by_name(text, tmp_path):
    (tmp_path / "empty.csv").write_text(text)
    with pytest.raises(kl.InputError, match=r"empty\.csv"):
        kl.read_gemm(tmp_path / "empty.csv")


@pytest.mark.parametrize(
    "extra", ["# a comment, with a comma", "-,-,-,,,,,us", "---,---,---,---,---,---,---,---"]
)
def test_comments_units_and_rules_are_not_measurements(extra):
    text = samples.TABLE.replace("time_us\n", f"time_us\n{extra}\n")
    pd.testing.assert_frame_equal(essence(text), essence(samples.TABLE))


def test_a_spreadsheets_error_is_not_a_comment():
    with pytest.raises(kl.InputError, match="line 6: column 'm' holds '#REF!'"):
        essence(samples.TABLE.replace("2048", "#REF!", 1))


def test_too_many_columns_are_refused():
    with pytest.raises(kl.InputError, match="limit is 1,000"):
        essence("m,n,k,algorithm,time_ms" + ",x" * 1000 + "\n1,1,1,a,1" + ",0" * 1000 + "\n")


_JUNK = [
    "",
    "0",
    "-1",
    "nan",
    "inf",
    "1e999",
    "9" * 30,
    '"',
    ",",
    ";",
    "\n",
    "é",
    "²",
    "\0",
    "[",
    "{}",
    "null",
    "m",
]


def mutate(text, rng):
    pieces = re.findall(r"[\w.]+|[^\w.]", text)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(len(pieces))
        kind = rng.random()
        if kind < 0.75:
            pieces[at] = rng.choice(_JUNK if kind < 0.5 else pieces)
        elif kind < 0.9:
            pieces[at : at + rng.randrange(40)] = [""]
        else:
            del pieces[at + 1 :]
    return "".join(pieces)


def exercise(text):
    """True if `text` is read; all that follows must then work."""
    try:
        sweep = kl.read_gemm(io.StringIO(text))
    except kl.InputError:
        return False
    for result in (sweep, sweep.regret(), sweep.cover(2), sweep.diff(sweep), sweep.explain()):
        assert result._repr_html_()
    return True


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("tool", samples.ALL)
def test_any_damage_gives_a_result_or_an_input_error(tool):
    rng = random.Random(tool)
    assert {exercise(mutate(samples.ALL[tool], rng)) for _ in range(30)} == {True, False}


@pytest.mark.parametrize(
    "name", ["<img src=x onerror=alert(1)>", r"$\frac{1$ and $x$", "=HYPERLINK(1)", "_x"]
)
def test_names_stay_text(name, tmp_path):
    table = {"m": [8, 8, 16, 16], "n": 8, "k": 8, "algorithm": [name, "b"] * 2, "time_ms": [1.0, 2, 3, 4]}
    sweep = kl.read_gemm(pd.DataFrame(table | {"device": [f"{name} T4"] * 2 + [name] * 2}), dtype="fp16")
    for result in (sweep, sweep.regret(name), sweep.cover(1), sweep.diff(sweep), sweep.explain()):
        assert "<img src=x" not in result.to_html(tmp_path / "page.html").read_text(encoding="utf-8")
        exported = pd.read_csv(result.to_csv(tmp_path / f"{type(result).__name__}.csv"))
        assert exported.algorithm[0] == ("'" + name if name[0] == "=" else name)
    explorer = sweep.explore()
    for _, view in explorer.controls["view"].options:
        explorer.controls["view"].value = view
        assert not explorer.error.value
    assert "<img" not in explorer.table.value
