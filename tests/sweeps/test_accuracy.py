"""A winner whose error is far above its rivals' is never taken on trust."""

import pytest

import kernlab as kl

LONG = "m,n,k,impl,time_ms,max_err\n8,8,8,good,2.0,{}\n8,8,8,fast,1.0,{}\n"
WIDE = "m,n,k,fast_ms,torch_ms,max_abs_diff\n8,8,8,1.0,2.0,{}\n16,8,8,3.0,2.0,{}\n"
pytestmark = pytest.mark.parametrize("read", [kl.read_sweep, kl.read_gemm])


@pytest.mark.parametrize(
    ("text", "column", "winners"),
    [
        (LONG.format(1e-6, 37.5), "max_err", ["good"]),
        (LONG.format(0, 37), "max_err", ["good"]),
        (WIDE.format(37.5, 41.0).replace("max_abs_diff", "fast_err"), "fast_err", ["torch", "torch"]),
        (WIDE.format(37.5, 41.0), "max_abs_diff", ["torch", "torch"]),
    ],
)
def test_a_large_error_needs_a_tolerance(read, text, column, winners, tmp_path):
    with pytest.raises(kl.InputError, match=f"fast wins with a {column} of 37.*tolerance="):
        read(text)
    assert list(read(text, tolerance={column: 0.01}).best()["algorithm"]) == winners
    for settled in (read(text, tolerance={column: 50}), read(text, other=column)):
        assert settled.best()["algorithm"][0] == "fast"
        assert read(settled.save(tmp_path / "saved")).query("m == 8").best()["algorithm"][0] == "fast"
        assert read(settled.to_csv(tmp_path / "table.csv")).best()["algorithm"][0] == "fast"


@pytest.mark.parametrize(
    ("good", "fast", "note"),
    [(0.25, 0.5, ""), (0, 0.25, ""), (40, 1e-6, ""), (1e-7, 0.01, "rival has"), (1e-7, "nan", "not known")],
)
def test_a_lesser_doubt_is_a_note(read, good, fast, note):
    sweep = read(LONG.format(good, fast))
    assert sweep.best()["algorithm"][0] == "fast"
    assert note in sweep.notes[0] if note else not sweep.notes
