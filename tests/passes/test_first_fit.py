import itertools

import numpy as np
import pytest

from descant.support.first_fit import FirstFit


@pytest.mark.parametrize("seed", range(5))
def test_each_range_is_the_lowest_that_is_free(seed):
    rng, space, live, top = np.random.default_rng(seed), FirstFit(), [], 0
    is_taken = np.zeros(20_000, bool)
    for _ in range(400):
        if live and rng.random() < 0.45:
            start, size = live.pop(rng.integers(len(live)))
            space.release(start, size)
            is_taken[start : start + size] = False
            continue
        size, alignment = int(rng.choice([0, 1, 3, 8, 21])), int(rng.choice([1, 8]))
        start = next(n for n in itertools.count(0, alignment) if not is_taken[n : n + size].any())
        assert space.take(size, alignment) == start
        is_taken[start : start + size], top = True, max(top, start + size)
        live.append((start, size))
    assert space.size == top
