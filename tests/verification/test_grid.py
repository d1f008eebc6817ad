"""`shapes` and `dtypes`: a run for each case, the edges, and the smallest shape that fails."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import kernlab as kl
from tests.verification.checking import verify

GRID = {"shapes": [(8, 64), (16, 256)], "dtypes": [np.float32, np.float16]}


def make(shape, dtype):
    return np.random.randn(*shape).astype(dtype)


def softmax(x, shift=True):
    wide = x.astype(np.float32)
    powers = np.exp(wide - wide.max(-1, keepdims=True) if shift else wide)
    return (powers / powers.sum(-1, keepdims=True)).astype(x.dtype)


def rms_norm(x, eps=1e-6):
    wide = x.astype(np.float32)
    return (wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + eps)).astype(x.dtype)


def one_block(x):
    """Right for rows of up to 128 elements."""
    return np.concatenate([softmax(x[:, :128]), 0 * x[:, 128:]], 1)


@pytest.fixture(scope="module")
def too_wide():
    return verify(softmax, make, candidate=one_block, **GRID)


def test_a_right_kernel_passes_every_edge():
    runs = verify(softmax, make, candidate=lambda x: softmax(x[:, ::-1])[:, ::-1], **GRID)
    assert runs, runs
    assert runs.frame["shape"][:4].tolist() == [(8, 64), (8, 64), (16, 256), (16, 256)]
    assert runs.frame["dtype"][:2].tolist() == ["float32", "float16"]
    kinds = {"size 1", "one off a tile", "odd", "strided", "large values", "small values"}
    assert set(runs.frame["edge"].dropna()) == kinds and "forward only" in repr(runs)


@pytest.mark.parametrize(
    ("reference", "candidate", "edge"),
    [
        (softmax, lambda x: softmax(x, shift=False), "large values"),
        (rms_norm, lambda x: rms_norm(x, eps=1e-7), "small values"),
        (np.copy, lambda x: np.ndarray(x.shape, x.dtype, x if x.base is None else x.base).copy(), "strided"),
        (np.tanh, lambda x: np.tanh(x).squeeze(), "size 1"),
    ],
)
def test_a_failure_at_an_edge_says_so(reference, candidate, edge):
    runs = verify(reference, make, candidate=candidate, **GRID)
    failed = runs.frame.query("verdict != 'PASS'")
    assert set(failed["edge"]) == {edge} and failed["reason"].str.contains(edge).all()
    assert "only at added edges" in repr(runs)
    alone = verify(reference, make, candidate=candidate, edges=False, **GRID)
    assert alone.passed and len(alone.frame) == 4


def test_the_smallest_shape_that_fails_is_found(too_wide):
    assert too_wide.frame.query("edge == 'smallest'")["shape"].tolist() == [(1, 129)]
    assert "The smallest shape that fails is 1×129" in repr(too_wide)
    assert too_wide.comparison().shape == (1, 129) and not too_wide.comparison().passed


def test_shapes_that_the_reference_refuses_are_dropped_unless_they_were_given():
    runs = verify(lambda a: a @ a, make, candidate=lambda a: (a.T @ a.T).T, shapes=[(16, 16)], dtypes=["f4"])
    assert (
        runs.passed
        and {m == n for m, n in runs.frame["shape"]} == {True}
        and (17, 17) in set(runs.frame["shape"])
    )
    with pytest.raises(kl.InputError, match="for shape 4×5 in f4, the reference itself raised"):
        verify(lambda a: a @ a, make, candidate=np.copy, shapes=[(4, 5)], dtypes=["f4"])


def test_either_list_may_be_left_out():
    by_length = verify(np.tanh, lambda n: np.random.randn(n), candidate=np.tanh, shapes=[64])
    by_type = verify(np.tanh, lambda shape, dtype: make((9, 9), dtype), candidate=np.sin, dtypes=["f2", "f4"])
    assert by_length.passed and (65,) in set(by_length.frame["shape"])
    assert repr(by_type).startswith("FAIL") and by_type.plot(ax=Figure().add_subplot()).patches


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shapes": []}, "empty"),
        ({"shapes": [(2.5, 3)]}, "whole numbers"),
        ({"shapes": range(10**9)}, "limit"),
    ],
)
def test_bad_grids(options, words):
    with pytest.raises(kl.InputError, match=words):
        verify(np.tanh, make, candidate=np.tanh, **options)


def test_the_picture_has_a_cell_for_each_case_and_the_widget_opens_on_the_smallest(too_wide):
    marks = [text.get_text() for text in too_wide.plot(ax=Figure().add_subplot()).texts]
    verdicts = too_wide.frame["verdict"]
    assert (marks.count("✓"), marks.count("✗")) == ((verdicts == "PASS").sum(), (verdicts == "FAIL").sum())
    assert too_wide.explore().errors.comparison is too_wide.comparison()


def test_a_queried_grid_is_saved_with_its_shapes_and_numbers(too_wide, tmp_path):
    failed = too_wide.query("verdict == 'FAIL'")
    again = kl.read_verification(failed.save(tmp_path / "grid.kernlab"))
    pd.testing.assert_frame_equal(
        again.frame.drop(columns="file"), failed.frame.drop(columns="file").reset_index(drop=True)
    )
    assert again.comparisons.keys() == failed.comparisons.keys()


def test_small_values_keep_the_error_of_usual_ones_but_must_not_be_lost():
    def tanh(x):
        return 2 / (1 + np.exp(-2 * x)) - 1

    def inputs(shape, dtype):
        return np.random.randn(*shape).astype(dtype)

    cases = {"shapes": [(16, 64)], "dtypes": ["float32"]}
    assert verify(np.tanh, inputs, candidate=tanh, **cases)
    runs = verify(np.tanh, inputs, candidate=lambda x: np.tanh(x) * (abs(x).max() > 0.01), **cases)
    assert list(runs.query("verdict == 'FAIL'").frame.edge) == ["small values"]
