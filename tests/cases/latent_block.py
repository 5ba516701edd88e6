from dataclasses import replace
from functools import partial

import numpy as np

import bayes_edu as be
from tests.cases import Case


def tables():
    return {"answers": be.datasets.placement_test(48, 28, epsilon=0.05, booklets=7).reset_index()}


def build(answers, **options):
    return be.LatentBlockModel(answers, student="student", max_groups=8, **options)


def new():
    answers = be.datasets.placement_test(3, 28, epsilon=0.3, booklets=2, random_seed=1)
    return answers.iloc[:, :9].set_axis(["c", "a", "b"])


def agree(fit, predictive):
    """Each group's answers, averaged over the items, against its students' predicted score."""
    design, draws = fit.model.design, np.concatenate(predictive["answer"].to_numpy())
    predicted = fit.predict(fit.model.tables["answers"])
    z = []
    for _, rows in predicted.reset_index().groupby("group"):
        cells = np.isin(design.student, rows.index)
        weights = 1 / np.bincount(design.item[cells])[design.item[cells]]
        scores = draws[:, cells] @ weights / weights.sum()
        z.append((scores.mean() - rows["mean"].mean()) / (scores.std() / np.sqrt(len(scores))))
    return z


CASE = Case(
    tables,
    build,
    new,
    posterior=("block_probability", "student_group", "item_group"),
    ids={"answers": ["student"]},
    agree=agree,
)


def as_marks(answers):
    """Give every other item two marks, and one to some of its wrong answers."""
    items = answers.filter(like="Q")
    double = items.iloc[:, ::2]
    part = (np.arange(len(items)) % 3 == 0)[:, None]
    return answers.assign(**(2 * double + (1 - double) * part))


def as_options(answers):
    """Make A right, and spread the wrong answers over B, C and D."""
    items = answers.filter(like="Q")
    wrong = np.random.default_rng(0).choice(list("BBBCCD"), items.shape)
    return answers.assign(**items.astype(object).mask(items == 0, wrong).mask(items == 1, "A"))


def variant(recode, **options):
    return replace(
        CASE,
        tables=lambda: {"answers": recode(tables()["answers"].iloc[:, :13])},
        build=partial(build, **options),
        new=lambda: recode(new()),
        posterior=("category_probability", "student_group", "item_group"),
        variants={},
    )


CASE.variants["partial_credit"] = variant(as_marks)
CASE.variants["options"] = variant(as_options, key=["A"] * 12, distractors=True)
