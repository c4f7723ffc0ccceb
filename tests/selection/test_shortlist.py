import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from distsel.engine import Ranking
from distsel.selection._shortlist import shortlist


@given(seed=st.integers(0, 999), count=st.integers(1, 60), n_parts=st.integers(1, 9))
def test_the_shortlist_of_shortlists_is_that_of_the_whole(seed, count, n_parts):
    # A fit shows only its picks, which stay the same through most faults of a shortlist.
    rng = np.random.default_rng(seed)
    quality = (rng.integers(0, 9, 6000) * np.repeat(rng.integers(1, 5, 20), 300)).astype("f4")
    whole = Ranking(np.arange(6000), quality)
    parts = np.split(whole.indices, np.sort(rng.integers(0, 6000, n_parts)))
    joined = Ranking.merge([shortlist(whole.take(part), count) for part in parts[::-1]])
    assert_array_equal(shortlist(joined, count).indices, shortlist(whole, count).indices)
    assert set(whole.best(count).indices) == set(np.argsort(-quality, kind="stable")[:count])
