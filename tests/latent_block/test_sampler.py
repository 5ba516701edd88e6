"""The sampler and the search against enumeration, the graph, and known groups."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.linalg import hadamard

import bayes_edu as be
from bayes_edu.checks.criterion import outliers
from bayes_edu.inference.sampler import Run
from bayes_edu.models.latent_block.identify import relabelled
from bayes_edu.models.latent_block.sampler.priors import block_table
from bayes_edu.models.latent_block.sampler.sweep import sweep
from tests.latent_block import exact
from tests.statistical import agreement, assert_passes, geweke

COMPLETE = np.array([[1, 1, 1, 0], [1, 1, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 1, 0, 1]], float)
GAPPY = np.where(np.eye(5, 4) + np.eye(5, 4, -3), np.nan, COMPLETE)
MARKS = np.array([[3, 2, 1, 0], [3, 3, 1, np.nan], [2, 0, 0, 0], [0, 0, 1, 1], [0, 2, 0, 1]])
matrices = pytest.mark.parametrize(
    "matrix", [COMPLETE, GAPPY, MARKS], ids=["complete", "missing", "marks"]
)
PRIORS = {
    "student_proportion": 1.5,
    "item_proportion": 1.5,
    "block_probability": {"alpha": 0.7, "beta": 1.3},
    "student_groups": 2.0,
    "item_groups": 2.0,
}
MARK_PRIORS = {k: v for k, v in PRIORS.items() if k != "block_probability"}
MARK_PRIORS["category_probability"] = 0.8


def model_of(answers, *sizes, **options):
    top = int(np.nanmax(answers))
    if top > 1:
        options |= {"scale": range(top + 1)}
    priors = MARK_PRIORS if top > 1 else PRIORS
    return be.LatentBlockModel(pd.DataFrame(answers), *sizes, priors=priors, **options)


def with_joint_moves(sampler):
    """Switch on the Hamiltonian move, which tuning otherwise decides."""

    def state(values):
        made = sampler.state(values)
        made.churn[0], made.step[0] = 1, 0.15
        return made

    return replace(sampler, state=state)


def frequency_errors(matrix, sizes, jointly, draws, batches=50):
    """Return z-scores of the sampled frequencies against the exact ones, and the largest gap."""
    model = model_of(matrix, *sizes)
    sampler = with_joint_moves(model._sampler()) if jointly else model._sampler()
    rng = np.random.default_rng(1)
    state, rows = sampler.state(sampler.start(rng)), []
    for _ in range(draws):
        sweep(state, sampler.data, sampler.priors, rng, 2, False)
        z, w = (exact.canonical(x.tolist()) for x in (state.student_group, state.item_group))
        rows.append((z, w, (state.occupied_student_groups[0], state.occupied_item_groups[0])))
    sampled = pd.DataFrame(rows, columns=["students", "items", "sizes"])
    prior = [0.8] * 4 if matrix is MARKS else [1.3, 0.7]
    truth = exact.posterior(matrix, sizes, a=1.5, rate=2.0, prior=prior)
    for table in (sampled, truth):
        table["pair"] = list(zip(table["students"], table["items"], strict=True))
    z, gap = [], 0
    for column in sampled:
        values = {value: place for place, value in enumerate(dict.fromkeys(truth[column]))}
        expected = np.bincount([values[x] for x in truth[column]], truth["probability"])
        codes = np.reshape([values[x] for x in sampled[column]], (batches, -1))
        shares = np.array([np.bincount(x, minlength=len(values)) / len(x) for x in codes])
        # Batch means allow for autocorrelation; no error is below that of independent draws.
        error = np.sqrt(np.maximum(shares.var(0) / batches, expected * (1 - expected) / draws))
        z += list(((shares.mean(0) - expected) / error)[expected * draws > 30])
        gap = max(gap, abs(shares.mean(0) - expected).max())
    return pd.Series(z), gap


@matrices
@pytest.mark.parametrize("sizes", [(None, None), (3, 2)])
@pytest.mark.parametrize("jointly", [False, True])
def test_frequencies_match_enumeration(matrix, sizes, jointly):
    assert_passes(frequency_errors(matrix, sizes, jointly, 10_000)[0])


@pytest.mark.slow
@matrices
@pytest.mark.parametrize("sizes", [(None, None), (3, 2)])
@pytest.mark.parametrize("jointly", [False, True])
def test_frequencies_match_enumeration_closely(matrix, sizes, jointly):
    z, gap = frequency_errors(matrix, sizes, jointly, 150_000, batches=200)
    print(f"{len(z)} frequencies: largest |z| {z.abs().max():.2f}, largest gap {gap:.4f}")
    assert_passes(z)


@matrices
def test_icl_table_and_size_probabilities_match_enumeration(matrix):
    model = be.LatentBlockModel(pd.DataFrame(matrix), scale=range(4) if matrix is MARKS else None)
    fit, truth = model.fit(random_seed=1, progressbar=False), exact.posterior(matrix, (None, None))
    truth["icl"] = [exact.icl(matrix, z, w) for z, w in truth[["students", "items"]].to_numpy()]
    for row in truth[::13].itertuples():
        assert model.icl(row.students, row.items) == pytest.approx(row.icl, abs=1e-9)
    best = truth.groupby("sizes")["icl"].max()
    assert fit.partition().icl == pytest.approx(best.max(), abs=1e-9)
    found = fit.icl_table().stack()
    assert len(found) == len(best) == 20
    np.testing.assert_allclose(found, best, atol=1e-9)
    table = fit.size_probabilities().table.query("probability > 0.01")
    expected = truth.groupby("sizes")["probability"].sum()
    assert_passes([(p - expected[sizes]) / error for sizes, p, error in table.itertuples()])


def small_model(*sizes, top=1):
    return model_of(top * be.datasets.placement_test(9, 6, booklets=4), *sizes, max_groups=4)


@pytest.mark.parametrize(
    ("sizes", "alter"), [((3, 2), lambda sampler: sampler), ((None, None), with_joint_moves)]
)
def test_geweke(sizes, alter):
    assert_passes(geweke(small_model(*sizes), replicates=300, rounds=3, alter=alter))


def test_geweke_with_several_categories():
    model = small_model(3, 2, top=2)
    assert_passes(geweke(model, replicates=200, rounds=2, alter=with_joint_moves))


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(3, 2), (None, None)])
@pytest.mark.parametrize("alter", [lambda sampler: sampler, with_joint_moves])
def test_geweke_with_several_categories_closely(sizes, alter):
    z = geweke(small_model(*sizes, top=3), replicates=800, rounds=3, alter=alter)
    print(f"{len(z)} statistics: largest |z| {z.abs().max():.2f}")
    assert_passes(z)


def test_geweke_catches_swapped_beta_parameters():
    def swap(sampler):
        swapped = sampler.priors.concentration[::-1].copy()
        table = block_table(swapped, sampler.priors.table.terms.shape[1] - 1)
        return replace(sampler, priors=sampler.priors._replace(concentration=swapped, table=table))

    assert len(outliers(geweke(small_model(3, 2), replicates=150, rounds=3, alter=swap)))


def test_joint_moves_agree_with_single_ones_where_groups_overlap():
    model = be.LatentBlockModel(be.datasets.placement_test(120, 20), 2, 3)

    def chains(sampler):
        rows = []
        for rng in np.random.default_rng(0).spawn(2):
            state = sampler.state(sampler.start(rng))
            for _ in range(1600):
                sweep(state, sampler.data, sampler.priors, rng, 2, False)
                rows.append({name: x.copy() for name, x in sampler.read(state).items()})
        arrays = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        draws = sampler.dataset({k: x.reshape(2, -1, *x.shape[1:]) for k, x in arrays.items()})
        return model._reported(draws).isel(draw=slice(100, None), monitored=slice(10))

    assert_passes(agreement(chains(model._sampler()), chains(with_joint_moves(model._sampler()))))


def test_one_block_has_the_beta_posterior():
    answers = be.datasets.placement_test(12, 5, booklets=3)
    fit = be.LatentBlockModel(answers, 1, 1).fit(random_seed=1, progressbar=False)
    right, asked = answers.sum().sum() + 1, answers.count().sum() + 2
    draws = fit.idata.posterior["block_probability"].to_numpy().ravel()
    sd = np.sqrt(right * (asked - right) / (asked**2 * (asked + 1)))
    z = (draws - right / asked) / sd
    assert_passes([z.mean() * np.sqrt(z.size), (z.var() - 1) * np.sqrt(z.size / 2)])


def test_search_widens_far_past_its_first_grid():
    rng = np.random.default_rng(0)
    rows, columns = np.arange(180) % 9, np.arange(120) % 12
    chance = np.where(hadamard(16)[1:10, 1:13] > 0, 0.9, 0.1)[np.ix_(rows, columns)]
    answers = pd.DataFrame(rng.random(chance.shape) < chance)
    search = be.LatentBlockModel(answers)._search(rng).run()
    assert search.best == (9, 12)
    assert search.found[9, 12].icl >= exact.icl(answers, rows, columns) - 1e-6
    assert (11, 14) in search.found
    capped = be.LatentBlockModel(answers, max_groups=4)._search(rng).run()
    assert capped.best == (4, 4)


def test_search_finds_groups_that_no_single_split_shows():
    """Every student and every item has the same rate, so one side alone reveals nothing."""
    rng = np.random.default_rng(0)
    rows, columns = np.arange(150) % 6, np.arange(60) % 6
    answers = pd.DataFrame(rng.random((150, 60)) < np.where(rows[:, None] == columns, 0.85, 0.3))
    search = be.LatentBlockModel(answers)._search(rng).run()
    assert search.best == (6, 6)
    assert search.found[6, 6].icl >= exact.icl(answers, rows, columns) - 1e-6


def test_chains_do_not_start_in_modes_far_below_the_best():
    model = be.LatentBlockModel(be.datasets.smooth_test(500, 24, 2.2, 0.35, profile=0.8))
    search = model._search(np.random.default_rng(0)).run()
    goal, fixed = search.found[search.best].icl, model._with_sizes(*search.best)
    climbers = [fixed._search(rng) for rng in np.random.default_rng(1).spawn(20)]
    heights = [x.record(x.start(search.best, goal))[1] for x in climbers]
    assert sum(height < goal - 15 for height in heights) <= 1


def test_relabelling_recovers_groups_whose_profiles_cross():
    """The two student groups have the same mean score, so no ordering could separate them."""
    rng = np.random.default_rng(0)
    rows, columns = np.arange(60) % 2, np.arange(20) % 2
    answers = pd.DataFrame(rng.random((60, 20)) < np.where(rows[:, None] == columns, 0.85, 0.15))
    fit = be.LatentBlockModel(answers, 2, 2).fit(random_seed=1, progressbar=False)
    assert fit.blocks()["sd"].max() < 0.03
    assert fit.membership()["probability"].min() > 0.99
    assert fit.agreement(rows)["misclassified"] == 0


def test_relabelling_changes_no_cell_probability():
    model = be.LatentBlockModel(be.datasets.placement_test(40, 12), 4, 3)
    sampler, rng, rows = model._sampler(), np.random.default_rng(0), []
    state = sampler.state(sampler.start(rng))
    for _ in range(40):
        sweep(state, sampler.data, sampler.priors, rng, 1, False)
        rows.append({name: x.copy() for name, x in sampler.read(state).items()})
    joint = sampler.dataset({name: np.array([[row[name] for row in rows]]) for name in rows[0]})
    run = Run(joint.drop_vars("student_group"), joint, None, None)
    aligned = relabelled(run, model.design).joint

    def by_unit(draws):
        groups = {f"{side}_cluster": draws[f"{side}_group"] for side in ("student", "item")}
        names = ["block_probability", "student_proportion", "item_proportion"]
        return draws[names].isel(groups).reset_coords(drop=True)

    assert not aligned["student_group"].equals(joint["student_group"])
    xr.testing.assert_equal(by_unit(aligned), by_unit(joint))


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(3, 2), (None, None)])
@pytest.mark.parametrize("scale", [None, [0, 1, 2]])
def test_calibration(sizes, scale):
    answers = be.datasets.placement_test(30, 12, booklets=4) * (2 if scale else 1)
    model = be.LatentBlockModel(answers, *sizes, scale=scale, max_groups=6)
    result = model.calibrate(200, random_seed=1, cores=1, progressbar=False)
    print(result)
    assert result.passed
