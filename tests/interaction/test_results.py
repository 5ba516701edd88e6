"""Results and studies of the paper's model, against independent answers."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from bayes_edu.models.interaction.analyses.robustness import canonical_correlations
from bayes_edu.models.interaction.identify import varimax
from tests.statistical import assert_passes

QUIET = {"random_seed": 1, "progressbar": False}
normal = partial(be.InteractionFactorAnalysis, family="normal")


@pytest.fixture(scope="module")
def school():
    return be.datasets.school_scores(150, 20, 0.6, [1.5, 0.8], 0.5, return_truth=True)


@pytest.fixture(scope="module")
def fit(school):
    return normal(school[0], rank=2).fit(**QUIET)


def test_additive_fit_matches_generalized_least_squares():
    scores = be.datasets.school_scores(200, 30, 0.3, [0.0])
    rng = np.random.default_rng(0)
    scores["years"] = scores["teacher"].map({t: rng.normal(10, 5) for t in scores["teacher"]})
    scores["score"] = 500 + 100 * scores["score"] + 4 * scores["years"]
    summary = normal(scores, covariates="years", rank=0).fit(**QUIET).summary()
    covariance = summary["mean"]["noise_sd"] ** 2 * np.eye(len(scores))
    for role in ("student", "teacher"):
        ids = scores[role].to_numpy(str)
        covariance += summary["mean"][f"{role}_sd"] ** 2 * (ids[:, None] == ids)
    design = np.column_stack([np.ones(len(scores)), scores["years"]])
    weighted = np.linalg.solve(covariance, design).T
    variance = np.linalg.inv(weighted @ design)
    slope, error = (variance @ weighted @ scores["score"])[1], variance[1, 1] ** 0.5
    assert summary["mean"]["coefficients[years]"] == pytest.approx(slope, abs=0.1 * error)
    assert summary["sd"]["coefficients[years]"] == pytest.approx(error, rel=0.1)


def test_identified_parts_add_up_to_the_raw_draws(fit):
    raw, aligned = (x.isel(chain=1, draw=7) for x in (fit.raw, fit.joint))
    u, v = raw["student_raw"].to_numpy(), raw["teacher_raw"].to_numpy()
    cells = u[1:].T * raw["factor_scale"].to_numpy() @ v[1:]
    cells += float(raw["student_scale"]) * u[0][:, None] + float(raw["teacher_scale"]) * v[0]
    parts = aligned["student_factors"].to_numpy() @ aligned["teacher_factors"].to_numpy().T
    parts += aligned["student_effect"].to_numpy()[:, None] + aligned["teacher_effect"].to_numpy()
    np.testing.assert_allclose(parts, cells - cells.mean(), atol=1e-3)


def test_aligned_factors_agree_across_chains_and_with_the_truth(fit, school):
    assert be.fit.estimates(fit.joint[["teacher_factors"]])["r_hat"].max() < 1.02
    for side in ("student", "teacher"):
        estimate = fit.factors(side)["mean"].unstack()
        truth = school[1][f"{side}_factors"].loc[estimate.index]
        assert canonical_correlations(estimate.to_numpy(), truth.to_numpy(), 2).min() > 0.9


def test_varimax_finds_simple_structure_and_keeps_the_product(fit):
    simple = np.kron(np.eye(2), np.ones((5, 1)))
    turned = simple @ np.array([[0.8, 0.6], [-0.6, 0.8]])
    np.testing.assert_allclose(np.sort(abs(turned @ varimax(turned))), [[0, 1]] * 10, atol=1e-6)
    products = [
        fit.factors("student", rotation)["mean"].unstack()
        @ fit.factors("teacher", rotation)["mean"].unstack().T
        for rotation in (None, "varimax")
    ]
    np.testing.assert_allclose(*products, atol=1e-3)


def test_information_matches_the_closed_form_and_grows_with_scores(fit):
    scores = be.datasets.school_scores(300, 20, 0.2, [0.0])
    additive = normal(scores, rank=0).fit(**QUIET)
    table, sds = additive.students(), additive.summary()["mean"]
    reliability = 1 / (1 + (sds["noise_sd"] / sds["student_sd"]) ** 2 / table["scores"])
    assert (table["effect_information"] - reliability).abs().mean() < 0.02
    assert fit.students()["factor_information"].corr(fit.students()["scores"]) > 0.3
    assert fit.variance_shares()["mean"].sum() == pytest.approx(1)


def test_new_people_come_from_the_population(fit):
    new = pd.DataFrame({"student": ["S001", "x", "x", "y"], "teacher": ["T01", "T01", "T01", "z"]})
    result = fit.predict(new, noise=False)
    assert result["new_student"].tolist() == [False, True, True, True]
    assert result["new_teacher"].tolist() == [False, False, False, True]
    pd.testing.assert_series_equal(result.iloc[1], result.iloc[2], check_names=False)
    assert result["sd"][1] > 2 * result["sd"][0]
    posterior = fit.idata.posterior
    parts = sum(
        float((posterior[f"{x}_sd"] ** 2).mean()) for x in ("student", "teacher", "interaction")
    )
    assert result["sd"][3] == pytest.approx(parts**0.5, rel=0.07)
    with pytest.warns(be.DataWarning, match="No ID in 'student' matches"):
        fit.predict(pd.DataFrame({"student": [1], "teacher": ["T01"]}))


def test_completed_matrix_agrees_with_predict(fit):
    matrix = fit.completed().stack().iloc[::37]
    pairs = matrix.index.to_frame(name=["student", "teacher"])
    predicted = fit.predict(pairs, noise=False)
    assert_passes((matrix - predicted["mean"]) / predicted["sd"] * np.sqrt(1000))


def test_soft_impute_meets_its_optimality_conditions(school):
    scores, penalty = school[0], 6.0
    estimate = normal(scores).soft_impute(penalty, main_effects=False)
    matrix = estimate.completed().to_numpy()
    residual = np.nan_to_num(scores.pivot(index="student", columns="teacher").to_numpy() - matrix)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    rank = len(estimate.singular_values)
    left, right = left[:, :rank], right[:rank].T
    assert 2 < rank < 20
    np.testing.assert_allclose(residual @ right, penalty * left, atol=0.01)
    np.testing.assert_allclose(residual.T @ left, penalty * right, atol=0.01)
    assert np.linalg.norm(residual - penalty * left @ right.T, 2) <= penalty


@pytest.mark.parametrize("rank", [1, 2, 5])
@pytest.mark.parametrize("roles", [("student", "teacher"), ("teacher", "student")])
def test_soft_impute_for_a_rank_stops_where_one_more_factor_would_enter(school, rank, roles):
    model = normal(school[0], *roles)
    found = model.soft_impute(rank=rank)
    above, below = (model.soft_impute(found.penalty * x).singular_values for x in (1.002, 0.998))
    assert len(found.singular_values) == len(above) == rank < len(below)
    np.testing.assert_allclose(found.singular_values, above, atol=0.01 * found.penalty)


def test_assignment_is_the_best_of_all(fit):
    students, seats = ["S001", "S002", "S003", "S004"], {"T01": 1, "T02": 2, "T03": 1}
    eligible = pd.DataFrame(itertools.product(students, seats), columns=["student", "teacher"])[1:]
    result, expected = fit.assign(seats, students=students, eligible=eligible), fit.completed()
    best = max(
        sum(expected.loc[pair] for pair in zip(students, teachers, strict=True))
        for teachers in itertools.permutations(["T01", "T02", "T02", "T03"])
        if teachers[0] != "T01"
    )
    assert result.pairs["expected"].sum() == pytest.approx(best, abs=1e-4)
    past = fit.model.tables["scores"].query("student in @students")
    before = fit.predict(past)["mean"].groupby(past["student"]).mean().mean()
    after = fit.predict(result.pairs)["mean"].mean()
    assert result.table["mean"]["gain"] == pytest.approx(after - before, abs=1e-3)
    assert len(result.plot().table) == 3


def test_top_teachers(fit):
    pairs = fit.assign(top=2).pairs
    assert (
        pairs.groupby("student")["teacher"]
        .first()
        .equals(fit.completed().idxmax(axis=1).rename_axis("student"))
    )
    assert len(fit.assign().pairs) == len(fit.model.tables["scores"])


def test_a_seat_shortage_is_named(fit):
    with pytest.raises(be.DataError, match="140 seats for 150 students: 10 too few"):
        fit.assign(7)
    eligible = pd.DataFrame({"student": ["S001", "S002", "S003"], "teacher": "T01"})
    with pytest.raises(be.DataError, match="2 seats too few"):
        fit.assign(1, students=eligible["student"], eligible=eligible)
    with pytest.raises(be.DataError, match="No teacher is eligible for 'S004'"):
        fit.assign(10, eligible=eligible)
    with pytest.raises(be.DataError, match="not in the fit: 'T99'"):
        fit.assign({"T99": 200})


def test_singular_values_separate_an_interaction_from_none(fit):
    result = fit.singular_values(2, 40, **QUIET)
    assert (result.table["p_value"] < 0.05).all()
    assert len(result.plot().table) == 2
    scores = be.datasets.school_scores(150, 20, 0.6, [0.0])
    null = normal(scores, rank=0).fit(**QUIET).singular_values(2, 40, **QUIET)
    assert abs(null.table["observed"][1] - null.table["mean"][1]) < 3.3 * null.table["sd"][1]


@pytest.mark.parametrize("method", ["soft_impute", "posterior"])
def test_strong_factors_are_robust(fit, method):
    result = fit.robustness(3, method, **QUIET)
    assert result.table["mean"].between(0.85, 1).all()
    assert len(result.plot().table) == 4


def test_association_recovers_a_known_correlation(fit, school):
    truth, rng = school[1]["student_factors"], np.random.default_rng(0)
    outside = pd.DataFrame({"linked": truth[0] + rng.normal(size=150), "noise": rng.random(150)})
    outside.iloc[:10, 0] = np.nan
    result = fit.associate(outside.rename_axis("student").reset_index().iloc[::-1], **QUIET)
    linked = result.table.loc["student", "linked"]
    assert np.hypot(*linked["mean"]) == pytest.approx(0.5**0.5, abs=3.3 * 0.5 / 140**0.5)
    known_factors_error = np.sqrt((1 - linked["mean"] ** 2) / 150)
    assert (result.table.loc["student", "noise"]["sd"] > 0.9 * known_factors_error).all()
    assert linked["permutation_p"].max() == 0.001
    assert "linked with student factor 1" in result.verdict
    assert len(result.plot().table) == 4


def test_matching_detects_a_school_that_matches(school, fit):
    scores, truth = school
    gain = np.vecdot(
        truth["student_factors"].loc[scores["student"]].to_numpy(),
        truth["teacher_factors"].loc[scores["teacher"]].to_numpy(),
    )
    matched = normal(scores[gain > -0.7], rank=2).fit(**QUIET)
    # On these pairs, chains without a pilot run all settle where the noise SD is 0.63.
    noise = matched.summary().loc["noise_sd"]
    assert abs(noise["mean"] - 0.5) < 3.3 * noise["sd"]
    matched = matched.matching()
    assert "better than chance" in matched.verdict
    assert matched.table["mean"].item() > 5 * abs(fit.matching().table["mean"].item())
    assert matched.plot().table.shape == (40, 3)


def test_network_finds_components_and_tracks(school):
    scores = school[0]
    assert normal(scores).network().passed
    same_track = (scores["student"] < "S076") == (scores["teacher"] < "T11")
    with pytest.warns(be.DataWarning, match=r"Separate networks \(2\)"):
        assert "2 networks" in normal(scores[same_track]).network().verdict
    linked = normal(scores[same_track | (scores.index % 50 == 0)]).network()
    assert "2 tracks" in linked.verdict
    assert linked.details["teachers"]["track"].value_counts().tolist() == [10, 10]
    assert len(linked.plot().table) == 5


def test_cross_validation_ranks_the_three_models(fit):
    table = fit.model.cross_validate(3, draws=100, **QUIET).table
    assert table["rmse"].is_monotonic_decreasing
    assert_passes((table["coverage"][["interaction"]] - 0.9) / np.sqrt(0.09 / 1800))


def test_predictive_check_fails_where_it_should(fit, school):
    assert fit.ppc().passed
    additive = normal(school[0], rank=0).fit(**QUIET).ppc()
    assert additive.table["misfit"]["structure left in residuals"]
    scores = school[0].assign(score=np.random.default_rng(0).standard_t(3, len(school[0])))
    heavy = normal(scores, rank=0).fit(**QUIET).ppc()
    assert heavy.table["misfit"]["kurtosis of residuals"]


def test_rank_questions_need_a_chosen_rank(fit):
    with pytest.raises(be.DataError, match="rank=None"):
        fit.interaction_probability()


@pytest.mark.parametrize("seed", range(20))
def test_pricing_seats_keeps_the_best_assignment(seed):
    from scipy.optimize import linear_sum_assignment

    from bayes_edu.models.interaction.analyses.assignment import _under_capacity

    rng = np.random.default_rng(seed)
    expected = rng.normal(size=(30, 7)) + 3 * rng.normal(size=7)
    expected[rng.random(expected.shape) < 0.1] = -np.inf
    seats = np.append(0, rng.integers(5, 9, 6))
    rows, teacher = _under_capacity(expected, seats)
    by_seat = np.repeat(expected, seats, axis=1)
    best = by_seat[linear_sum_assignment(by_seat, maximize=True)].sum()
    assert (np.bincount(teacher, minlength=7) <= seats).all()
    assert rows.tolist() == list(range(30))
    assert expected[rows, teacher].sum() == pytest.approx(best)
