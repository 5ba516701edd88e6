"""What a fit reports, against closed forms, other estimates and the paper's tables."""

import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.cross_decomposition import CCA

import bayes_edu as be
from bayes_edu.inference.draws import pooled
from bayes_edu.models.cca.analyses.classical import sparse_weights, wilks_tests
from bayes_edu.models.cca.canonical import matrix_pairs, structure
from bayes_edu.models.cca.example import example

evaluations = be.datasets.course_evaluations
X, Y = list(evaluations(3))[:8], list(evaluations(3))[8:]
QUIET = {"random_seed": 1, "progressbar": False, "cores": 1}
pytestmark = pytest.mark.filterwarnings("error")


def fitted(forms, x=X, y=Y, **options):
    return be.ProbabilisticCCA(forms, x, y, **options).fit(**QUIET)


@pytest.fixture(scope="module")
def forms():
    return evaluations(400, cutpoints=None)


@pytest.fixture(scope="module")
def fit(forms):
    return fitted(forms)


@pytest.fixture(scope="module")
def ordinal():
    return fitted(evaluations(150, missing=0.05), X[:3], Y[:2], likelihood="ordinal")


def test_the_simulator_has_the_stated_correlations():
    _, truth = evaluations(3, 12, 16, [0.75, 0.5], return_truth=True)
    found = matrix_pairs(truth["correlation"].to_numpy(), 12)[0]
    np.testing.assert_allclose(found[:3], [0.75, 0.5, 0], atol=1e-12)
    assert list(np.flatnonzero(truth["weights"][1])) == [0, 1, 2, 12, 13]
    assert example().forms.items.ordinal


@pytest.mark.parametrize("prior", ["regularized", "sparse"])
def test_each_draws_pairs_are_those_of_its_correlation_matrix(prior):
    posterior = fitted(evaluations(300, correlations=[0.75, 0.5]), prior=prior).idata.posterior
    rho, weights = matrix_pairs(pooled(posterior["item_correlation"]), 8)
    np.testing.assert_allclose(pooled(posterior["canonical_correlation"]), rho, atol=1e-5)
    ours = np.concatenate([pooled(posterior[f"{side}_weights"]) for side in "xy"], axis=2)
    sign = np.sign(np.vecdot(ours, weights))[..., None]
    np.testing.assert_allclose(ours[rho > 0.01], (sign * weights)[rho > 0.01], atol=1e-5)
    assert not ours[rho < 1e-9].any()


def test_the_papers_weights_give_its_loadings():
    below = [0.81, 0.81, 0.85, 0.47, 0.49, 0.43, 0.78, 0.74, 0.77, 0.58]
    correlation = np.zeros((6, 6))
    correlation[np.tril_indices(6, -1)] = [*below, 0.64, 0.57, 0.67, 0.55, 0.78]
    weights = np.array([0.80, 0.28, 0.18, -0.03, -0.17, -0.09])
    loadings = structure(weights, correlation + correlation.T + np.eye(6), 6)
    np.testing.assert_allclose(loadings, [0.97, 0.89, 0.87, 0.42, 0.71, 0.56], atol=0.015)


def test_tables_agree_with_each_other_and_with_the_truth(fit):
    truth = evaluations(3, return_truth=True)[1]["weights"][1].to_numpy()
    weights, first = fit.weights(), fit.correlations().loc[1]
    assert (abs(weights["mean"] - truth) < 4 * weights["sd"]).all()
    rho = first.loc["canonical_correlation", "mean"]
    assert rho == pytest.approx(0.75, abs=4 * first.loc["canonical_correlation", "sd"])
    assert first.loc["squared_correlation", "mean"] == pytest.approx(rho**2, abs=0.002)
    cross = fit.cross_loadings()["mean"]
    np.testing.assert_allclose(cross, rho * fit.loadings()["mean"], atol=0.002)
    for side in "xy":
        explained = (cross[side] ** 2).mean()
        assert first.loc[f"{side}_redundancy", "mean"] == pytest.approx(explained, abs=0.005)
    assert list(fit.dimensions().index) == list(range(7))
    assert fit.dimensions().idxmax() == 1


def test_swapping_the_sets_changes_little(forms, fit):
    ours, swapped = fit.weights(), fitted(forms, Y, X).weights().droplevel(0).loc[X + Y]
    assert (abs(ours["mean"].to_numpy() - swapped["mean"]) < 0.5 * swapped["sd"]).all()


def test_unrelated_sets_are_reported_as_such(tmp_path):
    fit = fitted(evaluations(2000, correlations=[], cutpoints=None))
    assert fit.dimensions()[0] > 0.9
    assert not fit.summary().index.str.contains("weights").any()
    assert fit.select(progressbar=False).x == fit.select(progressbar=False).y == []
    with pytest.raises(be.DataError, match="too low to describe"):
        fit.weights(3)
    fit.report(tmp_path / "fit.html", include_people=True)
    assert (fit.correlations()["probability"] < 0.1).all()
    none = fitted(evaluations(cutpoints=None), dimensions=0)
    assert not none.correlations().to_numpy().any()


def test_a_doubtful_dimension_has_one_figure_beside_its_probability():
    fit = fitted(evaluations(69, cutpoints=None))
    row = fit.correlations().loc[(2, "canonical_correlation")]
    assert 0.05 < row["probability"] == pytest.approx(fit.dimensions()[2:].sum())
    assert row["probability"] < 0.6
    assert list(fit.summary().loc["canonical_correlation[2]", row.index]) == list(row)
    assert fit.plot_dimensions().table.loc[2, "mean"] == row["mean"]


def test_equal_dimensions_are_reported_as_their_shared_space():
    forms, truth = evaluations(300, 8, 6, [0.7, 0.7], None, return_truth=True)
    fit = fitted(forms)
    assert "do not interpret" in " ".join(fit.summary().attrs["notes"])
    assert "do not interpret" in fit.loadings(2).attrs["notes"][1]
    assert not fit.summary().index.str.contains("weights").any()
    true = structure(truth["weights"].to_numpy().T, truth["correlation"].to_numpy(), 8)
    space = fit.shared_space([1, 2])
    assert (abs(space["mean"] - (true**2).sum(axis=0)) < 4 * space["sd"]).all()
    axes = space[["axis 1", "axis 2"]].to_numpy()
    np.testing.assert_allclose(axes @ axes.T, true.T @ true, atol=0.2)
    apart = fitted(evaluations(300, correlations=[0.8, 0.4], cutpoints=None))
    assert "equally strong" not in repr(apart)


def test_one_item_in_each_set_gives_the_absolute_correlation():
    forms = evaluations(5000, 1, 1, [0.5], None) * [1, -1]
    fit = fitted(forms, X[:1], Y[:1])
    found = fit.correlations().loc[(1, "canonical_correlation"), "mean"]
    assert found == pytest.approx(-forms.corr().iloc[0, 1], abs=0.002)
    assert fit.classical().table["correlation"].round(2).nunique() == 1


def test_missing_answers_at_random_do_not_bias_the_link():
    forms = evaluations(3000, 3, 2, cutpoints=None)
    forms.loc[forms[X[0]] < 0, Y[:2]] = np.nan  # the dissatisfied skip the teacher's form
    fit = fitted(forms, X[:3], Y[:2])
    row = fit.correlations().loc[(1, "canonical_correlation")]
    assert abs(row["mean"] - 0.75) < 4 * row["sd"]
    assert fit.classical().tests["correlation"][1] < row["lower"] - 0.04
    assert fit.scores()["sd"]["y"][forms[Y[0]].isna()].min() > 0.5


def test_adjusting_for_courses_removes_a_link_between_them():
    course = np.arange(300) % 6
    forms = evaluations(300, correlations=[], cutpoints=None).add(course, axis=0)
    assert fitted(forms).dimensions()[0] < 0.01
    within = fitted(forms.assign(course=course), groups="course", between=False)
    assert within.dimensions()[0] > 0.5
    effect = within.idata.posterior["group_effects"].sel(group_term="course=5").mean()
    assert float(effect) == pytest.approx(5, abs=0.5)


def test_folding_finds_a_link_through_the_midpoint():
    rng = np.random.default_rng(1)
    workload = rng.integers(1, 6, 200)
    forms = pd.DataFrame({"workload": workload, "liking": rng.normal(-abs(workload - 3), 0.7)})
    assert fitted(forms, "workload", "liking").dimensions()[0] > 0.5
    assert fitted(forms, "workload", "liking", fold="workload").dimensions()[0] == 0


def test_selection_has_exact_zeros(fit):
    selection = fit.select(progressbar=False)
    assert (selection.x, selection.y) == (X[:3], Y[:2])
    table = selection.table
    assert ((table["mean"] == 0) == ~table["selected"]).all()
    assert (table["selected"] == (table["probability"] > 0.5)).all()
    assert len(selection.plot().table) == 5
    assert "<table" in selection._repr_html_()


def test_scores_follow_the_users_rows(forms):
    shuffled = forms.sample(frac=1, random_state=0).rename(index=lambda row: f"s{row}")
    fit = fitted(shuffled)
    scores, standard = fit.scores(), (shuffled - shuffled.mean()) / shuffled.std()
    assert scores.index.equals(shuffled.index)
    expected = standard[X] @ fit.weights().loc["x", "mean"]
    np.testing.assert_allclose(scores["mean"]["x"], expected, atol=0.05)


@pytest.mark.parametrize(("known", "wanted"), [(X, Y), (Y, X)])
def test_predictions_cover_new_answers(fit, known, wanted):
    new = evaluations(600, cutpoints=None, random_seed=8)
    predicted = fit.predict(new[known].mask(np.eye(600, len(known), dtype=bool)))
    inside = (new[wanted] > predicted["lower"]) & (new[wanted] < predicted["upper"])
    assert inside.mean(axis=None) == pytest.approx(0.9, abs=0.035)
    assert ((new[wanted] - predicted["mean"]) ** 2).mean(axis=None) < 0.8


def test_ordinal_results_are_on_the_rating_scale(ordinal):
    predicted = ordinal.predict(pd.DataFrame([[1] * 3, [5] * 3, [np.nan] * 3], columns=X[:3]))
    low, high, blank = predicted["mean"][Y[0]]
    assert 1 < low < blank < high < 5
    assert blank == pytest.approx(ordinal.model.tables["data"][Y[0]].mean(), abs=0.15)
    assert predicted[["lower", "upper"]].isin(range(1, 6)).all(axis=None)
    with pytest.raises(be.DataError, match="holds 6"):
        ordinal.predict(pd.DataFrame([[6] * 3], columns=X[:3]))
    thresholds = ordinal.idata.posterior["thresholds"].sel(threshold=f"{X[0]} > 4")
    assert float(thresholds.mean()) == pytest.approx(0.2, abs=4 * float(thresholds.std()))
    assert ordinal.scores()["mean"].corr().loc["x", "y"] > 0.5
    assert ordinal.ppc(100).passed


@pytest.mark.parametrize("likelihood", ["normal", "ordinal"])
def test_leaving_out_answers_in_arviz_is_close_to_leaving_out_forms(likelihood):
    fit = fitted(evaluations(80, missing=0.05), X[:2], Y[:2], likelihood=likelihood)
    with warnings.catch_warnings(action="ignore"):
        forms, answers = fit.loo(), az.loo(fit.extend("log_likelihood", 400))
    assert answers.n_data_points == fit.model.observed["answers"].size
    assert answers.elpd == pytest.approx(forms.elpd, abs=0.2 * forms.p)


def test_an_ordinal_fit_survives_saving_and_validates(ordinal, tmp_path):
    ordinal.save(tmp_path / "fit.nc")
    assert repr(be.load(tmp_path / "fit.nc")) == repr(ordinal)
    result = ordinal.model.cross_validate(3, draws=100, chains=1, max_sweeps=1, **QUIET)
    assert 0.4 < result.table["correlation"].iloc[0] < 0.8


def test_the_check_exposes_uniform_forms():
    forms = evaluations(300)
    forms.iloc[:120] = np.tile(forms.iloc[:120, :1], 14)
    fit = fitted(forms, careless=False)
    assert fit.ppc(100).table.loc["share of uniform forms", "misfit"]
    assert "careless=True" in repr(fit)
    assert not fitted(forms).ppc(100).table.loc["share of uniform forms", "misfit"]


def test_held_out_correlation_is_not_inflated_by_noise():
    model = be.ProbabilisticCCA(evaluations(69, correlations=[], cutpoints=None), X, Y)
    result = model.cross_validate(5, draws=100, chains=1, max_sweeps=3, **QUIET)
    assert result.table["lower"].iloc[0] < 0
    assert "no link" in result.verdict


def test_stability_finds_a_change_and_no_other(fit):
    same = fitted(evaluations(400, cutpoints=None, random_seed=5), X[::-1], Y)
    weaker = fitted(evaluations(400, correlations=[0.45], cutpoints=None, random_seed=6))
    result = fit.stability({"same": same, "weaker": weaker}, name="first")
    change = result.table.xs("difference in correlation", level="quantity")
    assert abs(change.loc["same vs first", "mean"]) < 3 * change.loc["same vs first", "sd"]
    assert change.loc["weaker vs first", "upper"] < -0.15
    assert result.table.loc[("same vs first", "congruence of x loadings"), "lower"] > 0.98
    assert len(result.plot().table) == 9
    with pytest.raises(be.DataError, match="differ in x"):
        fit.stability(fitted(evaluations(), X[:3], Y))


def test_classical_cca_is_scikit_learns(forms, fit):
    found = fit.classical()
    x, y = CCA(1, tol=1e-14, max_iter=5000).fit_transform(forms[X], forms[Y])
    assert found.tests["correlation"][1] == pytest.approx(abs(np.corrcoef(x.T, y.T)[0, 1]))
    assert list(found.table.index) == ["classical", "ridge", "sparse", "posterior"]
    assert found.table["correlation"].idxmax() == "classical"
    assert found.table["held_out"]["classical"] < found.table["correlation"]["classical"]
    assert (found.weights["sparse"] == 0).any()
    assert "wilks_lambda" in repr(found)
    assert "wilks_lambda" in found._repr_html_()


def test_wilks_test_is_exact_for_one_item_and_holds_its_level():
    rng = np.random.default_rng(0)
    pearson = stats.pearsonr(*rng.normal(size=(2, 30)))
    ours = wilks_tests(np.array([abs(pearson.statistic)]), 29, 1, 1)["p_value"][1]
    assert ours == pytest.approx(pearson.pvalue)
    tables = (np.corrcoef(rng.normal(size=(7, 25))) for _ in range(400))
    p_values = [wilks_tests(matrix_pairs(r, 4)[0], 24, 4, 3)["p_value"][1] for r in tables]
    assert stats.kstest(p_values, "uniform").pvalue > 0.001


def test_the_sparse_decomposition_meets_its_constraints_and_is_a_maximum(forms):
    correlation, rng = forms.corr().to_numpy(), np.random.default_rng(0)
    left, right = np.split(sparse_weights(correlation, 8, (1.6, 1.3)), [8])
    np.testing.assert_allclose([abs(left).sum(), abs(right).sum()], [1.6, 1.3])
    np.testing.assert_allclose([left @ left, right @ right], 1)
    rivals = left + rng.normal(0, 0.02, (5000, 8)) * (rng.random((5000, 8)) < 0.3)
    rivals /= np.maximum(np.linalg.norm(rivals, axis=1), abs(rivals).sum(axis=1) / 1.6)[:, None]
    pull = correlation[:8, 8:] @ right
    assert (rivals @ pull).max() <= left @ pull + 1e-6


def test_plots_carry_their_numbers_and_any_label():
    forms = evaluations().rename(columns={X[0]: "$^$ <b>"})
    forms.attrs["labels"] = {Y[0]: "The teacher gives me a good grasp of the content"}
    fit = fitted(forms, ["$^$ <b>", *X[1:]])
    plots = fit.plot_structure(), fit.plot_structure(kind="loadings"), fit.plot_forest()
    for plot in (*plots, fit.plot_dimensions()):
        assert plot._repr_png_().startswith(b"\x89PNG")
        assert {"mean", "lower", "upper"} <= set(plot.table)
    assert any("good grasp" in label.get_text() for label in plots[2].axes[0].get_yticklabels())
