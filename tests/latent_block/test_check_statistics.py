"""The check statistics equal pandas'."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import bayes_edu as be


@given(st.integers(0, 99))
def test_booklets(seed):
    answers = be.datasets.placement_test(120, 12, booklets=2, random_seed=seed).astype(float)
    model, rng = be.LatentBlockModel(answers), np.random.default_rng(seed)
    answers = answers.loc[model.design.students, model.design.items]
    ours = model._statistics(model.observed)
    np.testing.assert_allclose(ours["score_sd"], answers.mean(axis=1).std(ddof=0))
    np.testing.assert_allclose(ours["item_rate"], answers.mean())
    for pair, value in ours["item_correlation"].items():
        np.testing.assert_allclose(value, answers.corr().at[*pair.split(", ")], atol=1e-12)

    blocks, rows, columns = rng.random((2, 3)), rng.integers(2, size=120), rng.integers(3, size=12)
    draw = {"block_probability": blocks, "student_group": rows, "item_group": columns}
    chance = 0 * answers + blocks[rows][:, columns]
    ratio = ((answers - chance).sum(axis=1) ** 2).sum() / (chance * (1 - chance)).sum().sum()
    np.testing.assert_allclose(*model._discrepancies(model.observed, draw).values(), ratio)
