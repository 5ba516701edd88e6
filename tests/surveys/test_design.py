"""The design object, against explicit replicates and R's survey."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard

import bayes_edu as be
from bayes_edu.data.table import Table
from bayes_edu.surveys.design import SurveyDesign
from bayes_edu.surveys.replicates import Replicates, look_like_weights

pytestmark = pytest.mark.filterwarnings("error")

COLUMNS = [f"r{number}" for number in range(1, 17)]
FAY = {"columns": COLUMNS, "weights": "w", "multiplier": 0.25}
ZONES = {"zone": "zone", "half": "half"}


def sample():
    """Twelve zones of two schools of five, with no random numbers, so that R can repeat it."""
    row = np.arange(120)
    frame = pd.DataFrame({"school": row // 5, "zone": row // 10, "half": row // 5 % 2})
    frame["w"] = 10.5 + row * 7 % 31 + 3 * frame["school"]
    frame["y"] = 500 + 40 * np.sin(row) + 30 * np.cos(frame["school"] ** 2)
    frame["inside"] = (row % 3 == 0) & (row > 22)
    signs = hadamard(16)[frame["zone"] + 1] * (2 * frame[["half"]].to_numpy() - 1)
    frame[COLUMNS] = frame[["w"]].to_numpy() * (1 + signs / 2)
    return frame


# svymean(~y, design) and svymean(~y, subset(design, inside)), with mse=TRUE for replicates.
@pytest.mark.parametrize(
    ("replicates", "whole", "domain"),
    [
        (None, (505.9082, 4.1615), (506.6576, 5.0577)),
        (FAY, (505.9082, 3.1188), (506.6576, 4.2676)),
        (ZONES, (505.9082, 3.1181), (506.6576, 4.3380)),
    ],
    ids=["clusters", "Fay", "zones"],
)
def test_means_and_domains_match_r_survey(replicates, whole, domain):
    frame = sample()
    design = SurveyDesign.of(frame, "w", "school", replicates=replicates)
    assert design.mean(frame["y"]) == pytest.approx(whole, abs=1e-4)
    assert design.mean(frame["y"], frame["inside"]) == pytest.approx(domain, abs=1e-4)
    if replicates:
        part = design.subset(frame["inside"].to_numpy())
        assert part.mean(frame["y"][frame["inside"]]) == pytest.approx(domain, abs=1e-4)


def test_deviations_are_the_replicated_totals():
    frame, scores = sample(), np.random.default_rng(0).normal(size=(120, 3))
    design = SurveyDesign.of(frame, "w", replicates=FAY)
    explicit = (frame[COLUMNS].to_numpy().T - frame["w"].to_numpy()) @ scores / frame["w"].mean()
    np.testing.assert_allclose(design.deviations(scores), explicit / 2, atol=1e-5)
    # For totals, balanced half-samples and both jackknives are the same estimator.
    for replicates in (ZONES, ZONES | {"both_halves": True}):
        other = SurveyDesign.of(frame, "w", replicates=replicates).deviations(scores)
        np.testing.assert_allclose(other.T @ other, explicit.T @ explicit / 4, rtol=1e-4)


def test_without_replicates_deviations_give_the_cluster_sandwich():
    frame = sample()
    design = SurveyDesign.of(frame, "w", "school")
    mean, error = design.mean(frame["y"])
    deviations = design.deviations(frame[["y"]].to_numpy() - mean)
    assert np.linalg.norm(deviations) / 120 == pytest.approx(error)


@pytest.mark.parametrize("replicates", [FAY, ZONES], ids=["Fay", "zones"])
def test_countries_are_replicated_apart(replicates):
    one, scores = sample(), np.random.default_rng(0).normal(size=(120, 1))
    both = pd.concat([one.assign(country="A"), one.assign(country="B")])
    alone = SurveyDesign.of(one, "w", replicates=replicates).deviations(scores)
    design = SurveyDesign.of(both, "w", replicates=replicates | {"country": "country"})
    assert np.sum(design.deviations(np.vstack([scores, scores])) ** 2) == pytest.approx(
        2 * np.sum(alone**2)
    )


@pytest.mark.parametrize("replicates", [None, FAY, ZONES], ids=["clusters", "Fay", "zones"])
def test_one_school_has_no_standard_error(replicates):
    frame = sample()
    design = SurveyDesign.of(frame, "w", "school", replicates=replicates)
    for school in (0, 1):
        mean, error = design.mean(frame["y"], frame["school"] == school)
        assert np.isfinite(mean) and np.isnan(error)


def test_a_students_rows_count_once_in_any_units():
    frame = pd.DataFrame({"student": ["b", "b", "a", "c"], "w": [1.0, 1, 2, 2]})
    for design in (
        SurveyDesign.of(frame, student="student"),
        SurveyDesign.of(frame.assign(w=frame["w"] * 1e300), "w", student="student"),
    ):
        assert design.weights.tolist() == [0.5, 0.5, 1, 1]
        assert design.kish == 1 and not design.equal


def test_replicates_survive_json():
    for given in (FAY, ZONES | {"both_halves": True, "country": 3}):
        replicates = Replicates.parse(given)
        assert Replicates.parse(json.loads(json.dumps(replicates.option))) == replicates


@pytest.mark.parametrize(
    ("given", "change", "message"),
    [
        (COLUMNS, {}, "takes a dict"),
        (FAY | {"multiplier": None}, {}, "Fay's method"),
        (FAY | {"weights": None}, {}, "the weights that they replicate"),
        (FAY | ZONES, {}, "either"),
        ({"zones": "zone"}, {}, "Did you mean 'zone'"),
        (FAY, {"r3": -1.0}, "'r3'.*at least 0"),
        (FAY, {"r3": np.nan}, "'r3'.*every row"),
        (ZONES, {"half": 2}, "0 or 1"),
    ],
)
def test_faulty_replicates_name_the_cause(given, change, message):
    with pytest.raises(be.DataError, match=message):
        Replicates.parse(given).read(Table(sample().assign(**change), "data"))


def test_replicate_weights_are_known_by_their_values_or_their_name():
    frame, rng = sample(), np.random.default_rng(0)
    assert look_like_weights(frame, "w") == COLUMNS
    assert look_like_weights(frame) == [*COLUMNS, "w"]
    assert len(look_like_weights(frame[COLUMNS].add_prefix("wgt_"))) == 16
    ratings = pd.DataFrame(rng.integers(1, 6, (200, 30))).add_prefix("Q")
    assert not look_like_weights(ratings.assign(score=ratings.mean(axis=1)))
    assert not look_like_weights(pd.DataFrame(rng.uniform(size=(200, 30))).add_prefix("x"))
