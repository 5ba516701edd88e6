"""The tables of Student's t, against SciPy."""

import numpy as np
import pytest
from scipy import stats

from bayes_edu.families import student

TAILS = np.array([student.NORMAL_TAIL, student.LIGHTEST_TAIL, 0.1, student.HEAVIEST_TAIL])


def test_chances_keep_their_digits_far_into_the_tails():
    x = np.tile(np.linspace(-30, 30, 1001), (TAILS.size, 1))
    chances, wanted = student.chances_above(x, TAILS), stats.t.sf(x, 1 / TAILS[:, None])
    np.testing.assert_allclose(chances, wanted, atol=1e-7, rtol=0)
    np.testing.assert_allclose(chances, wanted, rtol=2e-3)


def test_quantiles_invert_them():
    chances = np.tile(np.r_[np.logspace(-80, -2, 200), np.linspace(0.01, 0.999, 200)], (4, 1))
    back = stats.t.cdf(student.quantiles(chances, TAILS), 1 / TAILS[:, None])
    assert back == pytest.approx(chances, rel=1e-2, abs=0)
    assert back == pytest.approx(chances, abs=1e-6)
