"""Labels that restart are refused until declared, and no other design is."""

import json

import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from bayes_edu.data.nesting import Nesting
from bayes_edu.data.table import Table


def table(pairs, columns=("school", "class"), rows=5):
    frame = pd.DataFrame(list(pairs), columns=list(columns))
    return Table(frame.loc[frame.index.repeat(rows)], "students")


def restarting(counts, gaps=0.0):
    rng = np.random.default_rng(0)
    return [(s, c) for s, count in enumerate(counts) for c in range(count) if rng.random() >= gaps]


RESTARTING = {
    "three classes in every school": restarting([3] * 30),
    "one to eight classes": restarting([1 + s % 8 for s in range(40)]),
    "mostly one class": restarting([1] * 120 + [2] * 28),
    "letters": [(f"school {s}", "ABC"[c]) for s, c in restarting([3] * 10)],
    "stacked countries, with schools that declined": restarting([152, 140, 135], 0.05),
    "one large country": restarting([900, 150, 150, 60]),
}
NESTED = [(t // 4, t) for t in range(40)]
PLAIN = {
    "nested": NESTED,
    "a teacher in two schools": [*NESTED, (1, 0)],
    "a teacher in every school": [*NESTED, *((s, 99) for s in range(10))],
    "two schools that share two teachers": [*((t // 30, t) for t in range(36)), (1, 0), (1, 1)],
    "feeder schools": [(p, (p // 3 + k) % 12) for p in range(36) for k in range(3)],
    "one school": [(0, c) for c in range(5)],
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("design", RESTARTING)
def test_labels_that_restart_are_refused_until_declared(design, order):
    data, groups = table(RESTARTING[design]), ["school", "class"][::order]
    with pytest.raises(be.DataError, match=r"nested={'class': 'school'}"):
        Nesting.learn(data, groups)
    labels = Nesting.learn(data, groups, {"class": "school"}).labels(data, "class")
    assert labels.nunique() == len(RESTARTING[design])
    for crossed in (False, {"class": None}):
        assert (
            Nesting.learn(data, groups, crossed).labels(data, "class").equals(data.labels("class"))
        )


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("design", PLAIN)
def test_other_designs_pass(design, order):
    nesting = Nesting.learn(table(PLAIN[design]), ["school", "class"][::order])
    assert nesting.parents == {"school": None, "class": None}


def test_cells_too_small_to_be_groups_are_crossed():
    for pairs in (restarting([6] * 50), np.random.default_rng(0).integers(20, size=(600, 2))):
        assert not any(Nesting.learn(table(pairs, rows=1), ["school", "class"]).parents.values())


def test_three_levels_survive_storage_and_reach_new_data():
    columns = [7, "school", "class"]
    data = table(np.ndindex(3, 10, 2), columns)
    nesting = Nesting.learn(data, columns, True)
    assert [nesting.labels(data, column).nunique() for column in columns] == [3, 30, 60]
    assert Nesting.learn(data, columns, json.loads(json.dumps(nesting.option))) == nesting
    assert nesting.labels(table([(2.0, 4, 1)], columns, 1), "class").tolist() == ["2 / 4 / 1"]
    assert data.summary.table["count"].tolist() == [30, 60]
    with pytest.raises(be.DataError, match="labels of 'class'"):
        Nesting.learn(data, columns, {"school": 7})


def test_a_parent_need_not_be_a_group_and_gaps_stay_gaps():
    data = table([(1, 1), (2, 1), (2, None)], rows=1)
    nesting = Nesting.learn(data, ["class"], {"class": "school"})
    assert nesting.columns == ["class", "school"]
    assert nesting.labels(data, "class", missing=True).fillna("").tolist() == ["1 / 1", "2 / 1", ""]


def test_true_leaves_labels_that_are_already_nested():
    assert not any(Nesting.learn(table(NESTED), ["class", "school"], True).parents.values())


def test_stored_tables_are_not_refused():
    frame = table(restarting([3] * 30)).frame
    frame.attrs["checked"] = ["school", "class"]
    assert Nesting.learn(Table(frame, "data"), ["school", "class"]).parents["class"] is None


@pytest.mark.parametrize(
    ("nested", "message"),
    [
        ("yes", "True, False or a dict"),
        ({"clas": "school"}, "Did you mean 'class'"),
        ({"class": "school", "school": "class"}, "within itself"),
    ],
)
def test_bad_declarations(nested, message):
    with pytest.raises(be.DataError, match=message):
        Nesting.learn(table(NESTED), ["school", "class"], nested)
