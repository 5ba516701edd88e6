"""Long studies on the staircase design and on real data. Each prints what it measured."""

import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from bayes_edu.models.latent_block.analyses.classical import procedure
from bayes_edu.models.latent_block.analyses.robustness import summarize
from tests.latent_block import exact
from tests.latent_block.test_coding import SAT12_KEY

pytestmark = pytest.mark.slow
FIT = {"progressbar": False, "cores": 1}
epsilons = pytest.mark.parametrize("epsilon", [0.15, 0.2, 0.25])


def simulated(epsilon, number, **options):
    seed = round(epsilon * 100_000) + number
    return be.datasets.placement_test(137, 33, epsilon, random_seed=seed, **options)


def staircase(epsilon, number):
    return be.LatentBlockModel(simulated(epsilon, number))


@epsilons
def test_sizes_chosen_with_groups_of_equal_size(epsilon):
    rng = np.random.default_rng(1)
    models = (be.LatentBlockModel(simulated(epsilon, n, exact_shares=True)) for n in range(100))
    chosen = pd.Series([model._search(rng).run().best for model in models])
    print(f"\nepsilon {epsilon}: {chosen.value_counts().to_dict()}")
    assert chosen.mode()[0] == (3, 4)
    if epsilon <= 0.2:
        assert chosen.value_counts(normalize=True).max() >= 0.95


@epsilons
def test_sizes_chosen_with_labels_drawn_at_random(epsilon):
    """A group of items can be tiny here. Any other choice must be ICL's, and not the search's."""
    rng, chosen, smallest = np.random.default_rng(1), [], []
    for number in range(200):
        answers, truth = simulated(epsilon, number, return_truth=True)
        search = be.LatentBlockModel(answers)._search(rng).run()
        chosen.append(search.best)
        if search.best != (3, 4):
            smallest.append(np.bincount(truth["item_group"], minlength=4).min().item())
            labels = truth["student_group"].to_numpy(), truth["item_group"].to_numpy()
            for _ in range(20):
                search._climb(labels, (3, 4), 40)
            assert search.best == chosen[-1]
    counts = pd.Series(chosen).value_counts()
    print(f"\nepsilon {epsilon}: {counts.to_dict()}; smallest item groups {sorted(smallest)}")
    assert counts.index[0] == (3, 4)


@epsilons
def test_icl_is_never_below_the_papers_procedure(epsilon):
    rng, leads = np.random.default_rng(1), []
    for number in range(20):
        model = staircase(epsilon, number)
        ours, (theirs,) = model._search(rng).run(), procedure(model, (3, 4), [100], rng)
        leads.append(ours.found[ours.best].icl - theirs.found[theirs.best].icl)
    higher = sum(lead > 1e-6 for lead in leads)
    print(f"\nepsilon {epsilon}: lead {min(leads):.2f} to {max(leads):.2f}, higher in {higher}")
    assert min(leads) > -1e-6


@epsilons
def test_robustness_tables(epsilon):
    """As in the paper, only cohorts that give 3 x 4 groups are subsampled."""
    fits = (staircase(epsilon, n).fit(random_seed=n, **FIT) for n in range(100))
    kept = (fit for fit in fits if fit.partition().sizes == (3, 4))
    studies = [next(kept).robustness(samples=3, random_seed=n, **FIT) for n in range(20)]
    rows = pd.concat([study.details["samples"] for study in studies], ignore_index=True)
    table, chosen = summarize(rows, (3, 4))
    print(f"\nepsilon {epsilon}\n{table.round(3).to_string()}\n{chosen.round(2).to_string()}")
    assert table["same_sizes"][120] > table["same_sizes"][20]
    assert table["adjusted_rand"][120] > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_ecpe(real_data, seed):
    answers = pd.read_csv(real_data / "ecpe.csv")
    fit = be.LatentBlockModel(answers, student="id").fit(random_seed=seed, **FIT)
    partition = fit.partition()
    print(f"\nseed {seed}: {partition.sizes}, ICL {partition.icl:.2f}. {fit.diagnostics!r}")
    matrix = answers.set_index("id").loc[partition.students.index, partition.items.index]
    assert partition.icl == pytest.approx(exact.icl(matrix, partition.students, partition.items))
    assert partition.icl >= -43_228
    assert fit.diagnostics.converged


@pytest.mark.parametrize("distractors", [False, True])
def test_sat12(real_data, distractors):
    options = be.read_table(real_data / "SAT12.RData").filter(like="Item")
    with pytest.warns(be.DataWarning, match="Item.32"):
        model = be.LatentBlockModel(options, key=SAT12_KEY, distractors=distractors)
    fit = model.fit(random_seed=2, **FIT)
    print(f"\n{fit.partition()} {fit.diagnostics!r} {fit.beyond_ability().verdict}")
    assert fit.diagnostics.converged
    assert "'Item.32' (3 for 5)" in " ".join(fit.summary().attrs["notes"])


def test_timss_partial_credit(real_data):
    marks = be.read_table(real_data / "data.timssAusTwn.scored.rda").filter(like="M03")
    fit = be.LatentBlockModel(marks).fit(random_seed=2, **FIT)
    partition = fit.partition()
    print(f"\n{partition} {fit.diagnostics!r} {fit.beyond_ability().verdict}")
    assert fit.diagnostics.converged
    matrix = marks.loc[partition.students.index, partition.items.index]
    assert partition.icl == pytest.approx(exact.icl(matrix, partition.students, partition.items))
