"""Every result, study and plot of a fit, against values found another way."""

from itertools import product

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import bayes_edu as be
from bayes_edu.datasets import placement
from bayes_edu.models.latent_block.analyses.partition import agreement, misclassified
from bayes_edu.models.latent_block.analyses.profiles import profile_gaps
from bayes_edu.models.latent_block.analyses.robustness import stratified_sample
from bayes_edu.models.latent_block.example import example
from tests.latent_block import exact

FIT = {"random_seed": 1, "progressbar": False, "cores": 1}
ANSWERS, TRUTH = be.datasets.placement_test(137, 33, epsilon=0.15, return_truth=True)


@pytest.fixture(scope="module")
def fit():
    return be.LatentBlockModel(ANSWERS).fit(**FIT)


def test_partition_is_the_truth_in_display_order(fit):
    partition = fit.partition()
    assert partition.sizes == fit.model.sizes == (3, 4)
    assert (partition.students == TRUTH["student_group"]).mean() > 0.97
    assert partition.items.equals(TRUTH["item_group"])
    assert partition.icl == pytest.approx(exact.icl(ANSWERS, partition.students, partition.items))
    assert partition.icl == fit.icl_table().max(axis=None) == fit.icl_table().loc[3, 4]
    assert "exact ICL" in partition._repr_html_()
    assert "conditional on 3 x 4 groups, chosen by ICL" in repr(fit.diagnostics)
    assert "chosen by ICL" in fit.model._methods()


def block_rates(students, items):
    return ANSWERS.groupby(students).mean().T.groupby(items).mean().T.stack()


def test_blocks_are_near_the_rates_of_the_true_blocks(fit):
    rates = block_rates(TRUTH["student_group"], TRUTH["item_group"])
    np.testing.assert_allclose(fit.blocks()["mean"], rates, atol=0.015)


def test_one_size_can_be_fixed():
    fit = be.LatentBlockModel(ANSWERS, item_groups=2).fit(**FIT)
    assert fit.model.sizes[1] == 2
    assert fit.model.chosen == ("student",)
    assert fit.size_probabilities().table.index.get_level_values("item_groups").max() == 2


def test_membership_and_co_membership(fit):
    membership = fit.membership(borderline=0.99)
    chances = membership.filter(like="group_")
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert membership["borderline"].equals(chances.max(axis=1) < 0.99)
    assert (membership["group"] == fit.partition().students).mean() > 0.98
    together = fit.co_membership()
    labels = np.concatenate(fit.idata.posterior["student_group"].to_numpy()[:, ::4])
    np.testing.assert_allclose(together, (labels[:, :, None] == labels[:, None]).mean(axis=0))
    pair = ["S009", "S002"]
    pd.testing.assert_frame_equal(fit.co_membership(pair), together.loc[pair, pair])
    assert fit.co_membership(side="item").shape == (33, 33)
    assert max(x.size for x in fit.idata.posterior.data_vars.values()) == 4000 * 137
    with pytest.raises(be.DataError, match="no student 'nobody'"):
        fit.co_membership("nobody")


def test_predict_is_bayes_rule_on_the_answered_items(fit):
    new = pd.DataFrame({"Q07": [1, np.nan, 0], "Q02": [0, np.nan, np.nan]}, index=[5, 5, 1])
    posterior = fit.idata.posterior.to_dataset().isel(draw=slice(None, None, 4))
    chance = posterior["block_probability"].isel(item_cluster=posterior["item_group"].astype(int))
    first, second, prior = (
        chance.sel(item="Q07"),
        chance.sel(item="Q02"),
        posterior["student_proportion"],
    )
    predicted = fit.predict(new)
    for row, weight in enumerate([prior * first * (1 - second), prior, prior * (1 - first)]):
        expected = weight.sum(["chain", "draw"]) / weight.sum()
        np.testing.assert_allclose(predicted.filter(like="group_").iloc[row], expected)
        score = (weight * chance.mean("item")).sum() / weight.sum()
        assert predicted["mean"].iloc[row] == pytest.approx(float(score))
    assert list(predicted["answered"]) == [2, 0, 1]
    assert predicted["mean"].between(predicted["lower"], predicted["upper"]).all()
    with pytest.raises(be.DataError, match="Did you mean 'Q07'"):
        fit.predict(new.rename(columns={"Q07": "q07"}))


def test_predicted_spread_is_that_of_simulated_scores(fit):
    """A student without answers is anyone from the population."""
    nobody = pd.DataFrame({"Q01": [np.nan]})
    draws, rng = (
        fit.idata.posterior.to_dataset().stack(s=["chain", "draw"]),
        np.random.default_rng(0),
    )
    groups = rng.multinomial(1, draws["student_proportion"].T).argmax(axis=1)
    blocks = draws["block_probability"].transpose("s", ...).to_numpy()[np.arange(4000), groups]
    chances = np.take_along_axis(blocks, draws["item_group"].T.astype(int).to_numpy(), axis=1)
    for noise, scores in ((False, chances), (True, rng.random(chances.shape) < chances)):
        predicted, scores = fit.predict(nobody, noise=noise).iloc[0], scores.mean(axis=1)
        assert predicted["sd"] == pytest.approx(scores.std(), rel=4 / np.sqrt(2 * 4000))
        bounds = np.quantile(scores, [0.05, 0.95])
        assert list(predicted[["lower", "upper"]]) == pytest.approx(bounds, abs=0.031)  # one item


def test_a_long_fit_places_long_and_wide_tables():
    def melted(answers):
        return answers.reset_index().melt("student", var_name="item", value_name="right")

    model = be.LatentBlockModel(
        melted(ANSWERS[:50]), student="student", item="item", response="right"
    )
    fit, new = model.fit(**FIT), ANSWERS[:49:-1]
    pd.testing.assert_frame_equal(fit.predict(melted(new)), fit.predict(new))
    assert (fit.predict(new)["group"] == TRUTH["student_group"][:49:-1]).mean() > 0.9


def test_the_papers_table_5():
    counts = np.array([[6, 1, 1], [0, 1, 6], [0, 5, 0]])
    reference, other = (np.repeat(x.ravel(), counts.ravel()) for x in np.indices(counts.shape))
    result = agreement(reference, other)
    assert (result["compared"], result["different_labels"], result["misclassified"]) == (20, 13, 3)
    pairs = (counts * (counts - 1) // 2).sum()
    rows, columns = ((x * (x - 1) // 2).sum() for x in (counts.sum(1), counts.sum(0)))
    chance = rows * columns / 190
    assert result["adjusted_rand"] == pytest.approx(
        (pairs - chance) / ((rows + columns) / 2 - chance)
    )


@given(
    arrays(
        int,
        st.tuples(st.integers(1, 5), st.integers(1, 4)),
        elements=st.integers(0, 9),
        fill=st.nothing(),
    )
)
def test_misclassified_equals_the_best_of_all_unions(counts):
    tall = counts if len(counts) >= counts.shape[1] else counts.T
    unions = product(range(tall.shape[1]), repeat=len(tall))
    kept = max(tall[range(len(tall)), x].sum() for x in unions if len(set(x)) == tall.shape[1])
    assert misclassified(counts, unions=True) == counts.sum() - kept


def test_a_coarser_or_finer_grouping_does_not_look_perfect(fit):
    groups = fit.partition().students
    sizes = groups.value_counts()
    assert fit.agreement(0 * groups)["misclassified"] == 137 - sizes.max()
    assert fit.agreement(groups.clip(upper=1))["misclassified"] == min(sizes[1], sizes[2])
    assert fit.agreement(groups.index.to_series())["misclassified"] == 137 - 3
    assert fit.agreement(2 - groups)["misclassified"] == 0
    assert fit.agreement(0 * groups, unions=True)["misclassified"] == 0


def test_many_groups_cost_no_factorial():
    groups = np.arange(600) % 60
    assert agreement(groups // 2, groups * 7 % 60, unions=True)["misclassified"] == 0


@given(st.integers(2, 137))
def test_subsamples_respect_the_proportions(size):
    groups = TRUTH["student_group"].to_numpy()
    rows = stratified_sample(groups, size, np.random.default_rng(size))
    assert len(set(rows)) == size
    assert (
        abs(np.bincount(groups[rows], minlength=3) - np.bincount(groups) * size / 137) < 1
    ).all()


def test_near_equal_profiles_include_the_papers_pair():
    values = (
        placement.BLOCK_PROBABILITIES,
        placement.STUDENT_PROPORTIONS,
        placement.ITEM_PROPORTIONS,
    )
    close = profile_gaps(*map(np.array, values)).query("near_equal")
    assert ("item", 2, 4) in set(zip(close["side"], close["first"], close["second"], strict=True))
    assert "student" not in set(close["side"])


def test_the_papers_procedure_finds_the_same_groups(fit):
    result = fit.variational(5, random_seed=1)
    theirs = result.details["partition"]
    assert theirs.items.equals(fit.partition().items)
    assert (theirs.students == fit.partition().students).mean() > 0.98
    assert theirs.icl == pytest.approx(exact.icl(ANSWERS, theirs.students, theirs.items))
    assert theirs.icl <= fit.partition().icl + 1e-6
    rates = block_rates(theirs.students, theirs.items)
    np.testing.assert_allclose(result.details["block_probability"].stack(), rates)
    assert "profiles" not in result.verdict
    assert result.plot()._repr_png_()


def test_the_papers_procedure_needs_no_fit(fit):
    theirs = be.LatentBlockModel(ANSWERS).classical().details["partition"]
    assert theirs.items.equals(TRUTH["item_group"])
    assert fit.classical().details["partition"].icl == theirs.icl
    assert fit.variational(1).verdict == fit.variational(1, random_seed=1).verdict


def test_the_papers_procedure_warns_of_near_equal_profiles():
    fit = example().fit(**FIT)
    assert "Some profiles differ by less than" in repr(fit.summary())
    with pytest.warns(be.DataWarning, match="more starts"):
        fit.variational(1, random_seed=1)


def test_starts_study(fit):
    result = fit.starts_study([1, 100], replicates=3, **FIT)
    assert list(result.table.index) == [1, 100]
    assert result.table.loc[100, "best_sizes"] == 1
    assert result.table["icl_shortfall"].is_monotonic_decreasing
    assert (result.details["replicates"]["icl_shortfall"] > -1e-6).all()
    assert result.plot()._repr_png_()


@pytest.mark.parametrize("simulations", [0, 2])
def test_robustness(fit, simulations):
    result = fit.robustness([6, 137], samples=2, simulations=simulations, **FIT)
    assert len(result.details["samples"]) == 4 * max(simulations, 1)
    assert result.table.loc[137, ["same_sizes", "misclassified", "adjusted_rand"]].tolist() == [
        1,
        0,
        1,
    ]
    assert result.table.loc[6, "same_sizes"] < 1
    np.testing.assert_allclose(result.details["sizes"].sum(), 1)
    assert result.plot()._repr_png_()
    with pytest.raises(be.DataError, match="from 2 to 137"):
        fit.robustness([200])


def test_default_sample_sizes_are_the_papers(fit):
    assert list(fit.robustness(samples=1, **FIT).table.index) == [20, 40, 60, 80, 100, 120]


def test_checks_tell_groups_from_a_smooth_scale(fit):
    assert fit.ppc(200).passed
    assert "groups predict better" in fit.model.cross_validate(2, draws=100, **FIT).verdict
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, (300, 1)) - rng.normal(size=40)
    smooth = be.LatentBlockModel(pd.DataFrame(rng.logistic(size=logits.shape) < logits), 2, 3)
    assert "smooth ability scale" in smooth.fit(**FIT).ppc(200).verdict
    assert "smooth scale predicts better" in smooth.cross_validate(5, draws=100, **FIT).verdict


def test_open_sizes_simulate_from_the_prior_or_a_given_shape(fit):
    model = be.LatentBlockModel(ANSWERS, max_groups=6)
    prior = model.prior_predictive(300, random_seed=1).prior
    assert float((prior["student_groups"] == 1).mean()) == pytest.approx(1 / (np.e - 1), abs=0.1)
    assert (prior["student_group"] < prior["student_groups"]).all()
    simulation = model.simulate(TRUTH, random_seed=1)
    assert simulation.model.sizes == (None, None)
    assert simulation.data.shape == ANSWERS.shape
    assert simulation.model.fit(**FIT).partition().items.equals(TRUTH["item_group"])
    for truth in (fit, None):
        assert model.check_recovery(truth, replicates=2, draws=100, **FIT).failed == 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("sizes", [(1, 1), (2, 2)])
def test_arviz_plots_a_fit_whose_groups_are_certain(sizes):
    answers = pd.DataFrame(np.kron([[1, 0], [0, 0]], np.ones((10, 8))))
    fit = be.LatentBlockModel(answers, *sizes).fit(draws=50, max_sweeps=1, **FIT)
    az.plot_trace_dist(fit.idata)
    plt.close("all")
    np.testing.assert_array_equal(fit.idata.posterior["item_group"], fit.raw["item_group"])


def test_plots_carry_their_numbers(fit):
    plots = [fit.plot_blocks(), fit.plot_profiles(), fit.plot_icl()]
    for plot, table in zip(plots, [fit.blocks(), fit.blocks(), fit.icl_table()], strict=True):
        pd.testing.assert_frame_equal(plot.table, table)
        assert plot._repr_png_().startswith(b"\x89PNG")
    shown, partition = plots[0].axes[0].images[0].get_array(), fit.partition()
    corner = ANSWERS.loc[partition.students == 0, partition.items == 0]
    assert shown[: len(corner), : corner.shape[1]].sum() == corner.sum().sum()
    sizes = fit.size_probabilities(draws=500)
    assert sizes.table.index[0] == (3, 4)
    assert sizes.plot()._repr_png_()
