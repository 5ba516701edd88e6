"""The link within groups and the link between them."""

from pathlib import Path

import numpy as np
import pytest

import bayes_edu as be
from benchmarks.cca import model, ratings, sets

SHORT = {"draws": 200, "chains": 2, "max_sweeps": 2, "random_seed": 1, "progressbar": False}
pytestmark = pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")
FORMS = be.datasets.course_evaluations(1200, 3, 2, cutpoints=None, courses=60)
X, Y = sets(FORMS)


def fitted(forms, groups="course", **options):
    return model(forms, groups=groups, **options).fit(**SHORT)


@pytest.fixture(scope="module")
def fit():
    return fitted(FORMS)


@pytest.mark.parametrize(("link", "course_link"), [(0, 1), (0.6, 0)])
def test_a_link_is_found_at_its_own_level(link, course_link):
    fit = fitted(ratings(3, 1200, 0.2, link, courses=40, course_link=course_link))
    assert (fit.dimensions()[0] < 0.5) == bool(link)
    assert (fit.between.dimensions()[0] < 0.5) == bool(course_link)


def test_covariances_and_shares_are_those_of_the_analysis_of_variance(fit):
    groups = FORMS.groupby("course")
    within = (FORMS[X + Y] - groups.transform("mean")).cov() * 1199 / 1140
    between = groups.mean().cov() - within / 20
    np.testing.assert_allclose(fit.covariance(), within, atol=0.03)
    np.testing.assert_allclose(fit.covariance("between"), between, atol=0.04)
    shares = fit.between.variance_shares()
    expected = np.diag(between) / np.diag(between + within)
    assert (abs(shares["mean"] - expected) < shares["sd"]).all()
    row = fit.summary().loc["between_canonical_correlation[1]"]
    assert abs(row["mean"] - 0.8) < 3 * row["sd"]
    assert row["mean"] == fit.between.correlations()["mean"].iloc[0]
    assert fit.classical().tests["df2"].max() < 2 * 1140


def test_groups_scores_and_effects_are_shrunken_means(fit):
    means = FORMS.groupby("course").mean() - FORMS[X + Y].mean()
    effects, scores = fit.between.effects()["mean"], fit.between.scores()["mean"]
    assert scores.index.equals(means.index)
    assert (effects.corrwith(means) > 0.9).all()
    assert (effects.std() < means.std()).all()
    assert scores["x"].corr(means[X].sum(axis=1)) > 0.9
    assert (fit.between.loadings()["mean"] > 0.7).all()
    assert len(fit.between.plot_structure().table) == 5
    assert "<table" in fit.between._repr_html_()


def test_a_new_group_is_predicted_from_both_covariances(fit):
    new = FORMS[:2].assign(course=[1, 99])
    predicted, total = fit.predict(new), fit.covariance() + fit.covariance("between")
    slopes = np.linalg.solve(total.loc[X, X], total.loc[X, Y])
    expected = FORMS[Y].mean() + (new[X].iloc[1] - FORMS[X].mean()) @ slopes
    np.testing.assert_allclose(predicted["mean"].iloc[1], expected, atol=0.03)
    assert (predicted["sd"].iloc[1] > predicted["sd"].iloc[0]).all()


def test_a_handful_of_groups_cannot_tell():
    summary = fitted(FORMS[FORMS["course"] <= 5]).summary()
    assert "With only 5 groups of course, the data cannot tell" in summary.attrs["notes"][2]
    assert not summary.index.str.startswith("between_canonical").any()


def test_labels_that_restart_must_be_declared_and_gaps_are_a_group():
    forms = FORMS.assign(school=FORMS["course"] % 20, room=(FORMS["course"] - 1) // 20)
    with pytest.raises(be.DataError, match="nested="):
        model(forms, groups=["school", "room"])
    nested = model(forms, groups=["school", "room"], nested=True)
    assert nested.forms.groups == nested._rebuilt().forms.groups == 60
    assert model(forms, groups=["school", "room"], nested=False).forms.groups == 20
    assert model(forms, groups=["course", "room"], between="room").forms.groups == 3
    gaps = model(FORMS.assign(course=FORMS["course"].mask(FORMS.index < 9)), groups="course")
    assert gaps.forms.groups == gaps._rebuilt().forms.groups == 61


@pytest.mark.filterwarnings("ignore:Estimated shape")
@pytest.mark.parametrize("likelihood", ["normal", "ordinal"])
def test_fits_with_and_without_a_covariate_are_compared_row_for_row(likelihood):
    forms = be.datasets.course_evaluations(120, 3, 2, missing=0.05, careless=0.1, courses=4)
    forms["keen"] = forms[X[0]].fillna(4) + np.random.default_rng(0).normal(0, 0.5, 120)
    options = {"plain": {}, "keen": {"covariates": "keen"}, "courses": {"groups": "course"}}
    fits = {
        name: fitted(forms, **{"groups": (), "likelihood": likelihood} | more)
        for name, more in options.items()
    }
    for fit in fits.values():
        np.testing.assert_array_equal(fit.model.forms.order, fits["plain"].model.forms.order)
    assert be.compare(fits).index[0] == "keen"


def test_format_1_groups_stay_fixed_effects_and_are_never_shared(tmp_path):
    fit = be.load(Path(__file__).parents[1] / "fixtures" / "cca-groups-format-1.nc")
    fit.save(tmp_path / "again.nc")
    fit = be.load(tmp_path / "again.nc")
    posterior = fit.idata.posterior.mean(("chain", "draw")).isel(item=0)
    assert "total" in fit.model.options["x"]
    assert "careless_share" not in fit.model.priors
    # These are the figures that release 0.1.2 gave.
    np.testing.assert_allclose(posterior["effects"], [-0.022126], atol=1e-6)
    np.testing.assert_allclose(
        posterior["group_effects"], [0.092303, -0.103889, -0.157475], atol=1e-6
    )
    predicted = fit.predict(fit.model.tables["data"][:2])["mean"]
    np.testing.assert_allclose(predicted, [[1.264493, 1.079328], [3.050408, 3.108604]], atol=1e-4)
    stored = fit.idata["log_likelihood"]["answers"].copy()
    fresh = fit.extend("log_likelihood")["log_likelihood"]["answers"]
    np.testing.assert_allclose(fresh.sum("item"), stored)
    assert "Refit" in repr(fit)
    assert not fit.diagnostics.converged
    fit.save(tmp_path / "shared.nc", include_data=False)
    fit.report(tmp_path / "fit.html")
    for name in ("shared.nc", "fit.html"):
        assert b"SECRET" not in (tmp_path / name).read_bytes()
