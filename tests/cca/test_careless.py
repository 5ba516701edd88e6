"""Forms with one answer throughout make no link, and sincere ones still count."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_edu as be
from bayes_edu.inference import graph as graphs
from benchmarks.cca import model, ratings, sets

SHORT = {"draws": 200, "chains": 2, "max_sweeps": 2, "random_seed": 1, "progressbar": False}
pytestmark = pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")
likelihoods = pytest.mark.parametrize("likelihood", ["normal", "ordinal"])
FORMS = ratings(1, careless=0.2)
X, Y = sets(FORMS)


def fitted(forms, **options):
    return model(forms, **options).fit(**SHORT)


@pytest.fixture(scope="module")
def fit():
    return fitted(FORMS)


@likelihoods
def test_careless_forms_are_found_and_make_no_link(likelihood):
    forms = FORMS.sample(frac=1, random_state=0)
    fit = fitted(forms, likelihood=likelihood)
    assert fit.dimensions()[0] > 0.5
    share = fit.summary().loc["careless_share"]
    assert abs(share["mean"] - forms["careless"].mean()) < share["sd"]
    probability = fit.careless_forms()
    assert probability.index.equals(forms.index)
    assert probability[forms["careless"]].min() > 0.8
    assert not probability[forms[X + Y].nunique(axis=1) > 1].any()
    assert fitted(forms, likelihood=likelihood, careless=False).dimensions()[0] < 0.01


def seven_points(forms):
    return forms.assign(**forms[Y].replace({5: 7, 4: 6, 3: 4}).mask(forms[Y] == 2, 3))


AWKWARD = {
    "gaps": lambda forms: forms.mask(np.random.default_rng(0).random(forms.shape) < 0.15),
    "fives alone": lambda forms: forms.mask(FORMS["careless"], 5, axis=0),
    "two scales": seven_points,
    "a measurement": lambda forms: forms.assign(course_hours=np.sin(np.arange(400))),
    "a yes or no": lambda forms: forms.assign(course_required=np.arange(400) % 2),
}


@pytest.mark.parametrize("kind", [*AWKWARD, "folded"])
def test_other_kinds_of_careless_form_make_no_link(kind):
    forms = AWKWARD.get(kind, pd.DataFrame)(FORMS[X + Y])
    fit = fitted(forms, fold=X[:1] if kind == "folded" else ())
    assert fit.dimensions()[0] > 0.5
    assert fit.careless_forms().mean() == pytest.approx(FORMS["careless"].mean(), abs=0.02)


@likelihoods
def test_sincere_forms_of_all_fives_count(likelihood):
    forms = ratings(2, link=0.6, halo=0.85)
    options = ({}, {"careless": False}, {"drop_uniform": True})
    fits = [fitted(forms, likelihood=likelihood, **option) for option in options]
    ours, all_sincere, dropped = (fit.correlations()["mean"].iloc[0] for fit in fits)
    assert ours == pytest.approx(all_sincere, abs=0.02)
    assert dropped < all_sincere - 0.05
    assert fits[0].careless_forms().mean() < 0.02


def test_continuous_answers_have_no_careless_forms():
    forms = be.datasets.course_evaluations(cutpoints=None)
    assert model(forms).options == model(forms, careless=False).options
    assert "careless_share" not in model(forms).priors


def test_held_out_careless_forms_make_no_link(fit):
    result = fit.model.cross_validate(
        3, draws=50, chains=1, max_sweeps=1, progressbar=False, cores=1, random_seed=1
    )
    assert "no link" in result.verdict
    assert result.table["forms"].iloc[0] == pytest.approx((~FORMS["careless"]).sum(), abs=5)


def test_a_form_that_starts_carelessly_is_predicted_to_go_on_so(fit):
    new = pd.DataFrame([[1] * 6, [1, 2, 1, 1, 1, 1], [np.nan] * 6], columns=X)
    for noise in (True, False):
        ones, low, blank = fit.predict(new, noise=noise)["mean"][Y[0]]
        assert ones < 1.1
        assert low > 3.3
        assert blank == pytest.approx(FORMS[Y[0]].mean(), abs=0.1)


def test_a_saved_fit_keeps_its_judgement_of_the_forms(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = be.load(tmp_path / "fit.nc")
    pd.testing.assert_series_equal(loaded.careless_forms(), fit.careless_forms())
    assert repr(loaded) == repr(fit)


def test_simulated_forms_are_careless_at_the_stated_rate(fit):
    simulated = fit.model.simulate({"careless_share": 0.3}, 1).model._rebuilt()
    assert stats.binomtest(simulated.forms.suspects[0].size, 400, 0.3).pvalue > 1e-5


def test_the_probabilities_of_all_ordinal_forms_sum_to_one():
    grid = pd.MultiIndex.from_product([[1, 2, 3]] * 3 + [[1, 2]]).to_frame(index=False)
    scale = dict.fromkeys(range(3), (1, 3)) | {3: (1, 2)}
    every = be.ProbabilisticCCA(grid, [0, 1], [2, 3], "ordinal", scale=scale, careless=True)
    graph = every.to_pymc()
    draw = graphs.simulator(graph, list(every._sampler().free), (), 0)({})
    density = graphs.log_density(graph, ["answers"], 0)({**draw, "careless_share": 0.4})
    assert np.exp(density["answers"]).sum() == pytest.approx(1, abs=1e-6)
