"""The check statistics equal pandas' and SciPy's."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayes_edu as be


def described(forms):
    model = be.ProbabilisticCCA(forms, list(forms)[:3], list(forms)[3:], careless=False)
    return model._statistics(model.observed)


@given(st.integers(0, 99))
def test_ratings_with_gaps(seed):
    forms = be.datasets.course_evaluations(90, 3, 2, missing=0.1, random_seed=seed)
    ours, filled = described(forms), forms.fillna(forms.mean()).corr().to_numpy()
    np.testing.assert_allclose(ours["correlation between sets"], filled[:3, 3:].ravel())
    for name, answers in forms.items():
        for answer, share in answers.value_counts(normalize=True).items():
            assert ours["answer frequency"][f"{name} = {answer:g}"] == share
    uniform = (forms.nunique(axis=1) == 1) & (forms.count(axis=1) > 1)
    assert ours["share of uniform forms"] == uniform.mean()


def test_continuous_answers():
    forms = np.exp(be.datasets.course_evaluations(90, 3, 2, cutpoints=None, missing=0.1))
    np.testing.assert_allclose(described(forms)["skewness"], stats.skew(forms, nan_policy="omit"))
