import numpy as np
import pytest
from scipy import stats

from bayes_edu.kernels.slicing import open_window, shrink


def slice_step(log_density, current, width, rng):
    level = log_density(current) - rng.standard_exponential()
    window = open_window(current, width, 0.0, np.inf, rng)
    for _ in range(5000):
        if window.closed or log_density(window.trial) > level:
            return window.trial
        window = shrink(window, rng)
    pytest.fail("the window never closed")


@pytest.mark.parametrize("width", [0.5, 30.0])
def test_a_step_keeps_the_distribution(width):
    rng = np.random.default_rng(1)
    moved = [slice_step(lambda x: np.log(x) - x, x, width, rng) for x in rng.gamma(2, size=3000)]
    assert stats.kstest(moved, stats.gamma(2).cdf).pvalue > 0.001


@pytest.mark.parametrize("current", [0.0, 1.0, 1e-300, 1e300, np.inf, np.nan])
@pytest.mark.parametrize("width", [1.0, np.inf, np.nan])
def test_a_broken_density_ends_at_the_current_point(current, width):
    result = slice_step(lambda _: np.nan, current, width, np.random.default_rng(1))
    np.testing.assert_equal(result, current)
