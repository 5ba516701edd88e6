"""Simulated answers to a language placement test."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.errors import proportion, whole_number

# Table 4 of Brault, Letué and Martinez: their estimates for an English placement test.
STUDENT_PROPORTIONS = (0.145, 0.106, 0.317, 0.432)
ITEM_PROPORTIONS = (0.137, 0.235, 0.256, 0.117, 0.254)
BLOCK_PROBABILITIES = (
    (0.641, 0.779, 0.905, 0.784, 0.958),
    (0.0303, 0.664, 0.931, 0.766, 0.922),
    (0.257, 0.476, 0.637, 0.724, 0.816),
    (0.0334, 0.295, 0.424, 0.556, 0.538),
)


def _labels(shares: np.ndarray, count: int, exact: bool, rng: np.random.Generator) -> np.ndarray:
    if exact:
        return rng.permutation(shares.cumsum().searchsorted((np.arange(count) + 0.5) / count))
    return rng.choice(len(shares), count, p=shares)


def placement_test(
    students: int = 228,
    items: int = 36,
    epsilon: float | None = None,
    booklets: int = 1,
    exact_shares: bool = False,
    random_seed: int = 0,
    return_truth: bool = False,
) -> Any:
    """Simulate right and wrong answers from groups of students and of items.

    By default there are 4 x 5 groups, with the estimates in Table 4 of Brault, Letué and
    Martinez. The numbers of students and items are not the paper's.

    Parameters
    ----------
    students, items
        How many of each.
    epsilon
        If given, 3 x 4 equally likely groups form a staircase instead: student group k answers
        item groups 0 to k rightly with probability ``1 - epsilon``, and others with ``epsilon``.
    booklets
        If above 1, the items are dealt into this many parts, and each student misses one part.
    exact_shares
        Whether the groups' sizes match their proportions as nearly as they can. By default each
        label is drawn on its own, so a group of items can be small by chance.
    random_seed
        The same seed gives the same answers.
    return_truth
        Whether to return the values behind the answers too.

    Returns
    -------
    DataFrame, or (DataFrame, dict)
        Simulated answers, with one row for each student and one column for each item. The truth
        holds ``student_group`` and ``item_group`` by label, and ``block_probability``.
    """
    rng = np.random.default_rng(random_seed)
    blocks, shares = np.array(BLOCK_PROBABILITIES), [STUDENT_PROPORTIONS, ITEM_PROPORTIONS]
    weights = [np.array(share) for share in shares]
    if epsilon is not None:
        blocks = np.where(np.tri(3, 4), 1 - proportion("epsilon", epsilon), epsilon)
        weights = [np.ones(3), np.ones(4)]
    student_group, item_group = (
        pd.Series(
            _labels(weight / weight.sum(), whole_number(f"{name}s", count), exact_shares, rng),
            pd.Index([f"{letter}{n + 1:0{len(str(count))}}" for n in range(count)], name=name),
        )
        for name, letter, count, weight in zip(
            ("student", "item"), "SQ", (students, items), weights, strict=True
        )
    )
    right = rng.random((students, items)) < blocks[np.ix_(student_group, item_group)]
    answers = pd.DataFrame(right.astype(np.int8), student_group.index, list(item_group.index))
    if whole_number("booklets", booklets) > 1:
        missed = np.arange(students)[:, None] % booklets == np.arange(items) % booklets
        answers = answers.mask(missed)
    truth = {"student_group": student_group, "item_group": item_group, "block_probability": blocks}
    return (answers, truth) if return_truth else answers
