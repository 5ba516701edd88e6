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
