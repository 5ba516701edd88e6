"""Groups against one ability scale, and the results that a teacher reads."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import bayes_edu as be
from bayes_edu.blocks.marginal_items import fit_graded
from bayes_edu.models.latent_block.analyses.ability import find_profiles
from bayes_edu.models.latent_block.analyses.placement import cut_scores
from bayes_edu.models.latent_block.analyses.validation import rival_chances

pytestmark = pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")
FIT = {"random_seed": 1, "progressbar": False, "cores": 1, "draws": 250, "max_sweeps": 2}
SMOOTH = be.datasets.smooth_test(300, 20)
PROFILES = be.datasets.smooth_test(300, 20, ability_sd=0.8, profile=1.2)


@pytest.fixture(scope="module")
def smooth():
    return be.LatentBlockModel(SMOOTH).fit(**FIT)


@pytest.fixture(scope="module")
def profiled():
    return be.LatentBlockModel(PROFILES).fit(**FIT)


def profiles_of(answers):
    model = be.LatentBlockModel(pd.DataFrame(answers))
    return find_profiles(model.design, model.observed["answer"])


def test_the_graded_model_agrees_with_mirt(real_data):
    """The values are those of R's mirt, with a standard normal trait."""
    marks = be.read_table(real_data / "data.timssAusTwn.scored.rda").filter(like="M03")
    model = be.LatentBlockModel(marks)
    curves = fit_graded(model.design.indicators(model.observed["answer"]), 3, slope_sd=np.inf)
    order = pd.Index(model.design.items).get_indexer(marks.columns)
    slopes = [1.11, 0.61, 2.24, 5.16, 3.28, 4.16, 4.00, 2.83, 1.96, 1.97, 1.60]
    np.testing.assert_allclose(curves.discrimination[order], slopes, rtol=0.02)
    thresholds = -curves.intercepts[order[6]] / curves.discrimination[order[6]]
    np.testing.assert_allclose(thresholds, [0.19, 0.64], atol=0.01)


def test_the_rival_learns_the_spread_of_ability_and_is_calibrated():
    model = be.LatentBlockModel(be.datasets.smooth_test(2000, 10, ability_sd=2.2))
    design, answer = model.design, model.observed["answer"]
    assert fit_graded(design.indicators(answer), 2).discrimination.mean() == pytest.approx(2.2, 0.1)
    held = np.random.default_rng(0).random(answer.size) < 0.3
    chance = rival_chances(design.of_cells(~held), answer[~held], design.of_cells(held))[1][:, 1]
    for band in (chance < 0.2, chance > 0.8):
        error = np.sqrt((chance * (1 - chance))[band].sum())
        assert abs((answer[held] - chance)[band].sum()) < 4 * error


def one_scale(kind, seed, students=500):
    rng = np.random.default_rng(seed)
    if kind == "levels":
        return be.datasets.placement_test(students, 33, epsilon=0.15, random_seed=seed)
    ability = rng.exponential(2, students) - 2 if kind == "skewed" else rng.normal(0, 2, students)
    logits = rng.lognormal(0, 0.35, 24) * (ability[:, None] - rng.normal(size=24))
    answers = 1.0 * (rng.random(logits.shape) < expit(logits))
    if kind == "guessing":
        answers[rng.random(logits.shape) < 0.25] = 1
    if kind == "booklets":
        answers[np.arange(students)[:, None] % 3 == np.arange(24) // 8] = np.nan
    if kind == "marks":
        latent = logits + rng.logistic(size=logits.shape)
        answers = 1.0 * (latent > 0) + (latent > 1) * (np.arange(24) % 2)
    if kind == "miskeyed":
        answers[:, 0] = 1 - answers[:, 0]
    return answers


KINDS = ["2PL", "skewed", "levels", "guessing", "booklets", "marks", "miskeyed"]


@pytest.mark.parametrize("kind", KINDS)
def test_one_scale_of_any_kind_is_no_profile(kind):
    assert sum(profiles_of(one_scale(kind, seed)).found for seed in range(5)) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("students", [60, 500, 5000])
def test_rates_on_one_scale_of_any_kind(kind, students):
    claims = sum(profiles_of(one_scale(kind, 100 + n, students)).found for n in range(20))
    print(f"\n{kind}, {students} students: {claims} claims in 20")
    assert claims <= 2


def test_profiles_are_found_without_any_difference_in_ability():
    """A scale on which half the items fell would fit these, and is no ability scale."""
    profiles = profiles_of(be.datasets.smooth_test(200, 16, ability_sd=0, profile=1.5))
    assert profiles.found


def test_on_a_smooth_scale_the_summary_leads_with_the_total_score(smooth):
    result, placements = smooth.beyond_ability(), smooth.placements()
    assert result.passed is False
    assert repr(smooth.summary()).startswith("There is no sign that students differ in profile")
    assert "total score places students as well" in result.verdict
    cuts, total = result.details["cut_scores"], SMOOTH.sum(axis=1)
    assert f"{cuts[1]:g} for group 1" in result.verdict
    by_hand = sum(total >= cut for cut in cuts[1:])
    assert (placements["group_by_total"] == by_hand).all()
    assert (placements["total"] == total).all()
    assert (placements["group"] == by_hand).mean() > 0.9
    assert result.plot()._repr_png_()


def test_with_profiles_it_says_who_is_strong_at_what_and_who_is_misplaced(profiled):
    result, placements = profiled.beyond_ability(), profiled.placements()
    assert result.passed is True
    assert repr(profiled.summary()).startswith("Students differ in what they are good at")
    # The first half of the students are better at the first item, and every other one from there.
    lean = pd.Series(np.repeat([1, -1], 150)).groupby(placements["group"].to_numpy()).mean()
    side = pd.Series([1, -1] * 10).groupby(profiled.membership("item")["group"].to_numpy()).mean()
    gaps = result.details["gaps"].query("clear")["gap"]
    assert len(gaps) >= 4
    assert all(gap * lean[group] * side[items] > 0 for (group, items), gap in gaps.items())
    assert "is strong on item group" in result.verdict
    signs = np.sign(result.details["contrast"]["weight"].sort_index())
    assert abs((signs * ([1, -1] * 10)).sum()) == 20
    misplaced = placements.index[placements["group"] != placements["group_by_total"]]
    assert result.details["misplaced"].index.equals(misplaced)
    assert f"would misplace {len(misplaced)} of 300" in result.verdict
    assert len(misplaced) > 75


def test_a_group_that_no_cut_score_finds_is_named():
    """The paper's two strongest groups differ on five items, and little in their totals."""
    result = be.LatentBlockModel(be.datasets.placement_test(), 4, 5).fit(**FIT).beyond_ability()
    assert result.table.loc[2, "placed_otherwise"] > result.table.loc[2, "students"] / 2
    assert result.passed or "cannot pick out group 2" in result.verdict


def test_few_students_give_no_assurance():
    for students in (4, 14):
        answers = pd.concat([PROFILES[: students // 2], PROFILES[-students // 2 :]]).iloc[:, :8]
        result = be.LatentBlockModel(answers).fit(**FIT).beyond_ability()
        assert result.passed or "could be missed" in result.verdict


def test_totals_allow_for_the_items_that_were_not_taken():
    easy = SMOOTH.mean().nlargest(10).index
    answers = SMOOTH.astype(float)
    answers.loc[answers.index[:100], easy] = np.nan
    gap = profiles_of(answers).total[:100] - SMOOTH.sum(axis=1)[:100]
    assert abs(gap.mean()) < 3 * gap.sem()


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), min_size=1, max_size=25))
def test_cut_scores_are_the_best_of_all(students):
    total, group = np.transpose(students)
    cuts = cut_scores(total, group)
    ours = cuts.index[np.searchsorted(cuts, total, side="right") - 1]
    every = combinations_with_replacement(range(7), 3)
    assert (ours == group).sum() == max(
        (np.searchsorted(x, total, side="right") == group).sum() for x in every
    )


def test_every_result_counts_the_same_groups(profiled, tmp_path):
    placements, summary = profiled.placements(), profiled.summary()
    sizes = placements["group"].value_counts().sort_index().tolist()
    assert placements["group"].equals(profiled.membership()["group"])
    assert summary.filter(like="student", axis=0)["members"].tolist() == sizes
    assert profiled.beyond_ability().table["students"].tolist() == sizes
    ticks = profiled.plot_blocks().axes[1].get_yticklabels()
    assert [tick.get_text() for tick in ticks] == [f"{k} ({n})" for k, n in enumerate(sizes)]
    assert len(repr(summary).splitlines()) <= 40
    profiled.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    items = profiled.groups("item")["items"]
    assert sorted(", ".join(items).split(", ")) == list(PROFILES)
    assert all(f">{names}</td>" in page for names in items)


def test_the_same_answers_get_the_same_group():
    answers = SMOOTH.iloc[:, :5]
    fit = be.LatentBlockModel(answers, 2, 2).fit(**FIT)
    chances = fit.membership()["group_0"]
    assert chances.groupby([answers[item] for item in answers]).std().max() < 1e-9
    sampled = (fit.idata.posterior["student_group"] == 0).mean(["chain", "draw"])
    np.testing.assert_allclose(chances, sampled, atol=5 * 0.5 / np.sqrt(fit.diagnostics.min_ess))


@pytest.mark.parametrize("side", ["student", "item"])
def test_a_group_is_described_over_the_draws_in_which_it_exists(side):
    """Every rate is 0.95, so a second group is often empty, and then follows the prior."""
    answers = pd.DataFrame(np.random.default_rng(0).random((200, 4)) < 0.95)
    model = (
        be.LatentBlockModel(answers, 1, 2)
        if side == "item"
        else be.LatentBlockModel(answers.T, 2, 1)
    )
    fit = model.fit(**FIT)
    assert fit.blocks()["exists"].min() < 0.7
    assert fit.idata.posterior["block_probability"].mean(["chain", "draw"]).min() < 0.8
    np.testing.assert_allclose(fit.blocks()["mean"], 0.95, atol=0.03)
    assert fit.groups(side)["lower"].min() > 0.85
    assert "only a share of the draws" in " ".join(fit.summary().attrs["notes"])
