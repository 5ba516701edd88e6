"""Simulated answers to tests: from groups, and from one ability scale."""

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


def _names(side: str, letter: str, count: int) -> pd.Index:
    numbers = range(1, whole_number(f"{side}s", count) + 1)
    return pd.Index([f"{letter}{n:0{len(str(count))}}" for n in numbers], name=side)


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
            _names(name, letter, count),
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


def smooth_test(
    students: int = 500,
    items: int = 24,
    ability_sd: float = 1.2,
    slope_sd: float = 0.0,
    profile: float = 0.0,
    random_seed: Any = 0,
) -> pd.DataFrame:
    """Simulate right and wrong answers from one normal ability scale, without any groups.

    Parameters
    ----------
    students, items
        How many of each. Difficulties are standard normal.
    ability_sd
        The spread of ability, in logits.
    slope_sd
        The spread of the items' log discriminations: 0 gives a Rasch model, and more a 2PL.
    profile
        Logits that the first half of the students gain on every other item, and lose on the rest.
        The second half do the opposite.
    random_seed
        The same seed gives the same answers.
    """
    rng = np.random.default_rng(random_seed)
    rows, columns = _names("student", "S", students), _names("item", "Q", items)
    logits = rng.normal(0, ability_sd, (students, 1)) - rng.normal(size=items)
    logits *= rng.lognormal(0, slope_sd, items)
    halves = np.where(np.arange(students) < students / 2, 1, -1)
    logits += profile * np.outer(halves, (-1) ** np.arange(items))
    right = rng.logistic(size=logits.shape) < logits
    return pd.DataFrame(right.astype(np.int8), rows, list(columns))
