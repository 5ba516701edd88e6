"""Reading scores, and choosing their family."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from bayes_edu.data.table import Table
from bayes_edu.errors import DataError
from bayes_edu.families import choose_family, read_scores

Z = np.random.default_rng(0).normal(size=2000)


def read(values, option="auto", **options):
    table = Table(pd.DataFrame({"score": values}), "scores")
    scores, labels = read_scores(table, "score")
    family = choose_family(option, scores.dropna(), labels, table.summary, **options)
    return scores, family, repr(table.summary)


@pytest.mark.parametrize(
    ("words", "numbers", "levels"),
    [
        (["Pass", "fail", None, "pass "], [1, 0, np.nan, 1], ("fail", "Pass")),
        (["P", "F"], [1, 0], ("F", "P")),
        (["no", "yes"], [0, 1], ("no", "yes")),
        (
            ["A", "b+", "F", "B\N{MINUS SIGN}"],
            [4, 3.3, 0, 2.7],
            ("F", "B\N{MINUS SIGN}", "b+", "A"),
        ),
        (["A*", "U", "E", "A", "C"], [5, 1, 2, 4, 3], ("U", "E", "C", "A", "A*")),
        (pd.Categorical(["top", "low"], ["low", "mid", "top"], True), [3, 1], ("low", "top")),
    ],
)
def test_words_are_put_in_their_order(words, numbers, levels):
    scores, family, summary = read(words)
    np.testing.assert_array_equal(scores, numbers)
    assert family.levels == levels
    assert all(repr(level) in summary for level in levels)


@pytest.mark.parametrize(
    ("words", "blamed"),
    [
        (["A", "B", "P", "C"], "'P' in row 2"),
        (["1", "2", "absent"], "'absent' in row 2"),
        (["E", "G", "F"], "'E', 'G' in rows 0, 1"),
        (["low", "high"], "pd.Categorical"),
    ],
)
def test_words_without_a_known_order_are_named(words, blamed):
    with pytest.raises(DataError, match=blamed):
        read(words)


@pytest.mark.parametrize(
    ("scores", "kind"),
    [
        (Z[:12], "curved"),
        ((500 + 100 * Z).round(), "curved"),
        ((100 * expit(1 + Z)).round(), "curved"),
        (np.floor(np.exp(1 + Z)), "levels"),
        (np.where(abs(Z) < 0.3, 60, (60 + 12 * Z).round()), "levels"),
    ],
)
def test_many_ties_make_levels(scores, kind):
    assert read(scores)[1].kind == kind


def test_rounding_error_makes_no_level():
    assert read([0.1 + 0.2, 0.3, 0.6, 0.6, 0.9] * 5)[1].levels == ("0.3", "0.6", "0.9")


def test_zeros_far_below_the_rest_are_censored_just_below_it():
    scores = np.where(Z < -1.3, 0, 80 + 5 * Z)
    _, family, summary = read(scores)
    assert family.floor.value == 0
    assert family.floor.edge == pytest.approx(scores[scores > 0].min(), abs=0.01)
    assert (family.centre, family.spread) == pytest.approx((80, 5), abs=0.3)
    assert f"a floor at 0 with {np.mean(scores == 0):.1%}" in summary


@pytest.mark.parametrize(
    ("scores", "option", "message"),
    [
        (Z, "ordinal", "at most 150 levels"),
        (1.0 * (Z > 0), "continuous", "not continuous"),
        (np.zeros(5), "auto", "constant"),
        (Z, "normall", "Did you mean 'normal'"),
        (Z, {"kind": "curved"}, "not a family"),
    ],
)
def test_a_family_that_cannot_suit_is_refused(scores, option, message):
    with pytest.raises(DataError, match=message):
        read(scores, option)


@given(
    st.sampled_from([4, 7, 30, 300, 2000]),
    st.sampled_from([np.exp, expit, np.sinh, np.negative, lambda z: np.exp(3 * z) + 1e4]),
    st.floats(0, 0.45),
    st.floats(0.55, 1),
    st.integers(1, 6),
)
def test_predictions_stay_inside_any_scale(rows, bend, low, high, digits):
    scores = bend(Z[:rows]).round(digits)
    scores = np.clip(scores, *np.quantile(scores, [low, high]))
    if np.ptp(scores) == 0:
        return
    family, rng = read(scores)[1], np.random.default_rng(0)
    draws = {name: value[None] for name, value in family.start(rng, {}).items()}
    predictor = family.centre + family.spread * np.linspace(-30, 30, rows)[None]
    given = (predictor, family.spread / 2, draws)
    least, most = np.where(np.isnan(ends := family.values[[0, -1]]), [-np.inf, np.inf], ends)
    expected = family.expected(*given)[0]
    assert (np.diff(expected) >= -1e-6 * np.ptp(scores)).all()
    for values in (expected, family.scores(*given, rng.random((1, rows)))):
        assert least <= values.min() <= values.max() <= most
    assert np.isfinite(family.log_density(scores, *given)).all()


def test_findings_need_clear_evidence():
    family, rng = read(Z, noise_by=("teacher", "student"))[1], np.random.default_rng(0)

    def draws(tail_weight, bend, spreads):
        bends = rng.normal(
            bend * (np.arange(family.knots.bends) == 0), 0.02, (1, 99, family.knots.bends)
        )
        variables = {
            "tail_weight": (("chain", "draw"), np.full((1, 99), tail_weight)),
            "bend": (("chain", "draw", "bend_term"), bends),
            "noise_spread": (("chain", "draw", "noise_group"), np.tile(spreads, (1, 99, 1))),
        }
        return xr.Dataset(variables, family.coords)

    clean, rough = draws(0.02, 0, [0.03, 0.03]), draws(0.5, 1, [0.3, 0.03])
    assert (family.bent(clean), family.bent(rough)) == (False, True)
    assert family.findings(clean) == ["The scale shows no clear bend."]
    scale, tails, noise = family.findings(rough)
    assert "was straightened" in scale
    assert "about 4 degrees" in tails
    assert "between teachers" in noise
    assert "1.35" in noise
