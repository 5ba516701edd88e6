"""A study of one's own table: its roles, benchmarks and domains."""

import pickle

import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from tests.surveys.simulated import iea_files, pisa_students
from tests.surveys.test_design import COLUMNS, ZONES, sample

pytestmark = pytest.mark.filterwarnings("error")

ROLES = {"weights": "w", "school": "school", "predictors": ["inside"]}


# R's svymean(~y + I(100 * (y >= 510)), subset(design, inside)).
@pytest.mark.parametrize(
    ("design", "expected"),
    [
        ({}, [506.6576, 5.0577, 52.9840, 7.1522]),
        ({"replicates": COLUMNS, "multiplier": 0.25}, [506.6576, 4.2676, 52.9840, 6.1438]),
        ({"replicates": ZONES}, [506.6576, 4.3380, 52.9840, 6.0823]),
    ],
    ids=["schools", "Fay", "zones"],
)
def test_a_subset_is_a_domain_as_in_r_survey(design, expected):
    study = be.Study(sample().rename(index=str), "y", benchmark=510, **ROLES, **design)
    late = study.subset(study.data["school"] > 2)
    for part in (study.subset(study.data["inside"]), late.subset(late.data["inside"])):
        found = [*part.means().iloc[0, 1:], *part.benchmarks().iloc[0, 1:]]
        assert found == pytest.approx(expected, abs=1e-4)
        assert part.means()["students"].item() == 32
    assert study.means("inside").iloc[1, 1:].tolist() == pytest.approx(expected[:2], abs=1e-4)


@pytest.mark.parametrize("recipe", ["survey", "paper"])
def test_a_loaded_subset_describes_itself(tmp_path, recipe):
    everyone = iea_files(tmp_path, "korm5")
    study = be.timss.load(tmp_path, recipe=recipe)
    girls = study.subset(study.data["ITSEX"] == 1)
    for part, ids in ((study, everyone["IDSTUD"]), (girls, girls.data["IDSTUD"])):
        rows = everyone.loc[ids]
        scores = rows.filter(like="MMAT")
        mean, high = (
            np.average(x.mean(axis=1), weights=rows["TOTWGT"]) for x in (scores, scores >= 550)
        )
        assert part.means().loc["all", ["students", "mean"]].tolist() == pytest.approx(
            [len(rows), mean]
        )
        assert part.benchmarks().loc["high", "percent"] == pytest.approx(100 * high)


def test_groups_may_be_added_to_data_that_was_sorted():
    study = be.Study(sample(), "y", replicates=ZONES, **ROLES)
    expected = study.means("inside").to_numpy()
    study.data = study.data.sort_values("y")
    study.data["mine"] = study.data["inside"] + 5
    np.testing.assert_allclose(study.means("mine"), expected)
    np.testing.assert_allclose(study.subset(study.data["mine"] == 6).means(), expected[1:])


def test_any_cut_score_is_a_benchmark():
    study = be.Study(sample(), "y", cuts={"merit": 540, "pass": 480}, benchmark="Pass", **ROLES)
    other = study.at(512.5)
    assert (study.outcomes, other.outcomes) == (["pass"], ["reaches_512.5"])
    assert other.data["reaches_512.5"].tolist() == (sample()["y"] >= 512.5).tolist()
    assert "pass" in study.data and "pass" not in other.data
    assert other.benchmarks()["score"].tolist() == [480, 512.5, 540]
    assert study.benchmarks(cuts=[500, "merit"]).index.tolist() == ["500", "merit"]
    assert (
        study.benchmarks(cuts={"mine": 480}).iloc[0].tolist() == other.benchmarks().iloc[0].tolist()
    )


def test_default_predictors_cannot_leak_the_test():
    table = pisa_students(["TUR"]).filter(regex="^(PV|W_|ESCS)")
    rng = np.random.default_rng(0)
    earlier = [f"test{year}" for year in range(5)]
    table[earlier] = rng.normal(20, 30, (len(table), 5)).cumsum(axis=1)
    with pytest.warns(be.DataWarning) as caught:
        study = be.Study(table, "PV1MATH", weights="W_FSTUWT", benchmark=450)
    assert study.predictors == ["ESCS", *earlier]
    assert "(80)" in str(caught[0].message) and "(19)" in str(caught[1].message)
    assert be.Study(study.data, "test4").predictors == study.predictors[:-1]


def test_a_scales_items_are_not_taken_for_plausible_values():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.normal(size=(500, 6)) + rng.normal(0, 2, (500, 1))).add_prefix("ppvt")
    assert be.Study(items.assign(y=rng.normal(size=500)), "y").predictors == list(items)


def test_labels_that_restart_are_kept_apart():
    table = sample().assign(country=lambda x: x["zone"] // 6, school=lambda x: x["school"] % 12)
    table = table.assign(room=np.arange(120) % 5 // 3, seat=np.arange(120) % 5 % 3)
    study = be.Study(table, "y", classroom="room", student="seat", country="country", **ROLES)
    assert study.data[["school", "room", "seat"]].nunique().tolist() == [24, 48, 120]
    assert pickle.loads(pickle.dumps(study)).means().equals(study.means())


def test_rows_without_a_score_or_weight_are_counted():
    table = sample()
    table.loc[:2, "y"], table.loc[5, "w"] = np.nan, 0
    before, study = table.copy(), be.Study(table, "y", **ROLES)
    assert study.data_summary.table["count"].tolist() == [3, 1] and len(study.data) == 116
    pd.testing.assert_frame_equal(table, before)


def test_a_study_without_schools_splits_its_rows():
    train, test = be.Study(sample(), "y", predictors=[]).split(0.25)
    assert (len(train.data), len(test.data)) == (90, 30)
    assert be.Study(sample(), "y", predictors=[]).means()["se"].item() == pytest.approx(
        sample()["y"].sem()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": []}, "Name the score"),
        ({"weights": "y"}, "both scores and weights"),
        ({"school": ["school", "zone"]}, "one column"),
        ({"replicates": COLUMNS}, "need the multiplier"),
        ({"multiplier": 1}, "name them in replicates"),
        ({"predictors": ["y"]}, "'y' is named as both"),
        ({"categorical": ["insde"]}, "Did you mean 'inside'"),
        ({"student": "half"}, "one value for each 'half'"),
        ({"benchmark": "high"}, "must be a score"),
        ({"cuts": {"inside": 500}, "benchmark": "inside"}, "rename yours"),
        ({"cuts": [500]}, "takes a dict"),
        ({"country_weights": "senate"}, "Choose from 'equal'"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(be.DataError, match=message):
        be.Study(sample(), **({"scores": "y"} | ROLES | options))
