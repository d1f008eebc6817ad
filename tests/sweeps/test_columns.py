"""Grouping rows by integers agrees with pandas and NumPy."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from kernlab.sweeps.columns import compacted, group_ids

VALUES = st.sampled_from([-(2**63), -(2**40), -3, -1, 0, 1, 2, 2**31, 2**61, 2**63 - 1])


@given(st.lists(st.tuples(VALUES, VALUES, st.booleans(), VALUES), min_size=1, max_size=30))
def test_groups_are_those_of_pandas_whatever_the_range(rows):
    frame = pd.DataFrame(rows)
    ids, first = group_ids((frame[name] for name in frame), len(frame))
    assert list(ids) == list(frame.groupby(list(frame), sort=False).ngroup())
    assert list(first) == list(frame.drop_duplicates().index)


@given(st.lists(st.integers(0, 5), max_size=20), st.sampled_from([6, 1000]))
def test_compacted_keys_are_those_of_unique(keys, limit):
    keys = np.array(keys, int)
    np.testing.assert_equal(compacted(keys, limit), np.unique(keys, return_inverse=True))
