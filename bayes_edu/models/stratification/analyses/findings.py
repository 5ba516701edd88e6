"""What a summary and a report say in words."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.data.nesting import may_restart
from bayes_edu.data.summary import DataSummary
from bayes_edu.families import choose_family
from bayes_edu.models.stratification.analyses.design_based import NAMES
from bayes_edu.models.stratification.data import screening
from bayes_edu.models.stratification.data.logs import REVERSED
from bayes_edu.models.stratification.data.specification import Specification
from bayes_edu.models.stratification.data.trial import Trial
from bayes_edu.models.stratification.quantities import columns_of, mean_slope, of_arm
from bayes_edu.output.tables import PROB, intervals, number
from bayes_edu.priors import Priors

_CLEAR, _LEANING = 0.975, 0.9
_OLD_FLOOR = 1e-4  # of a half-normal prior's scale
_SKEWED = 0.5

PLAIN_NAMES = {
    "average_effect": "what the treatment adds on average, in the outcome's units",
    NAMES[False]: "the same from the difference in means alone",
    NAMES[True]: "the same, allowing for the covariates",
    "standardized_effect": "the average effect in SDs of the outcome",
    "effect_slope": "how much more a student gains for one logit more of the trait",
    "slope_per_sd": "the same in SDs, for one SD of the trait",
    "slope_per_iqr": "the same in SDs, from the lower to the upper quartile of the trait",
    "effect_contrast": "one arm's average effect less another's",
    "slope_contrast": "one arm's slope_per_sd less another's, each along its own trait",
    "effect_intercept": "the latent effect for an average student",
    "effect_curvature": "how the effect bends along the trait",
    "control_slope": "how the outcome rises with the trait, without treatment",
    "intercept": "an average student's latent outcome without treatment",
    "outcome_sd": "how much an outcome varies by chance",
    "outcome_group_sd": "how much groups differ in the outcome",
    "trait_sd": "how much like students differ in the trait",
    "trait_group_sd": "how much groups differ in the trait",
    "difficulty_mean": "the difficulty of an average item",
    "difficulty_sd": "how much items differ in difficulty",
    "outcome_coefficients": "what one unit of a covariate adds to the latent outcome",
    "trait_coefficients": "what one unit of a covariate adds to the trait",
    "moderation": "what one unit of a covariate adds to the effect of an arm without logs",
    "noise_df": "how rare outlying outcomes are: the lower, the commoner",
    "cutpoints": "where one level of the outcome gives way to the next",
}


def _chance(probability: float) -> str:
    text = f"{probability:.2f}"
    return {"0.00": "under 0.01", "1.00": "over 0.99"}.get(text, text)


def averages(trial: Trial, draws: xr.Dataset, classical: pd.DataFrame, label: str) -> str:
    """Give each arm's average effect, beside the design-based estimates."""
    sentences = []
    for name in trial.names[1:]:
        own = of_arm(draws, name)
        effects = columns_of(own, "average_effect")
        average, _, lower, upper = intervals(effects).iloc[0]
        standardized = own["standardized_effect"].mean().item()
        means = classical["mean"].xs(name, level="arm") if trial.several else classical["mean"]
        plain, *adjusted = (number(x) if np.isfinite(x) else "not available" for x in means)
        sentences.append(
            f"The average effect{f' of {name}' * trial.several} on {label} is {number(average)} "
            f"({standardized:.2f} SDs), and lies between {number(lower)} and {number(upper)} "
            f"with {PROB:.0%} probability. The design-based estimate is {plain}"
            + "".join(f", or {x} with covariates" for x in adjusted)
            + "."
        )
    against = [f"Each arm is compared with {trial.names[0]}."] * trial.several
    return " ".join(sentences + against)


def units(trial: Trial, classical: pd.DataFrame) -> str:
    """Say what was randomized, and how much of it the design-based estimates use."""
    unit = trial.unit
    text = (
        f"Treatment is constant within each {unit.column}, so {unit.column} is treated as the "
        f"unit of randomization ({len(unit):,} units)."
        if unit
        else "Students are treated as randomized one by one. If classes or schools were "
        "randomized, name them in groups, or every interval will be too narrow."
    )
    for name, row in classical[classical["units"] < classical["all_units"]].iterrows():
        text += (
            f" The design-based estimate{f' of {name}' * trial.several} rests on "
            f"{row['units']:,.0f} of {row['all_units']:,.0f} {'units' if unit else 'students'}: "
            f"the rest have no outcome{', or are in blocks with one arm' * bool(trial.block)}."
        )
    return text


def _effect_of_the_scale(way: str, seen: float, latent: float) -> str:
    """Compare the chances that the effect goes one way in the outcome's units, and latently."""
    if seen > _CLEAR >= latent:
        return (
            f" In the outcome's own units the effect {way}s along the trait (probability "
            f"{_chance(seen)}), but that can be due to the scale alone, which leaves some students "
            f"less room to show a gain: the latent scale shows no clear {way}."
        )
    return f" The outcome's own scale hides this {way}." * bool(latent > _CLEAR and seen < _LEANING)


def slopes(
    spec: Specification, draws: xr.Dataset, rises: Mapping[str, np.ndarray | None]
) -> Iterator[str]:
    """Judge each slope, given draws of the change along the trait in the outcome's own units."""
    trial, plain = spec.trial, spec.family.plain
    for name, rise in rises.items():
        negative = float((mean_slope(of_arm(draws, name)) < 0).mean())
        text = f"The slope{f' of {name}' * trial.several} is negative with probability "
        text += _chance(negative) + ("." if plain else f", on {spec.family.scale_name}.")
        if rise is not None:
            text += _effect_of_the_scale("fall", np.mean(rise < 0), negative)
            text += _effect_of_the_scale("rise", np.mean(rise > 0), 1 - negative)
        yield (
            f"{text} The slope describes who gains most, and is not an effect of mastery."
            f" slope_per_sd and slope_per_iqr are in SDs of the {'latent ' * (not plain)}outcome."
        )
    if len(rises) > 1:
        yield "Each arm's logs measure a trait of its own, so its slope is along that trait alone."
    for arm in trial.unlogged:
        yield f"The arm {trial.names[arm]} has no logs, so it has an average effect and no slope."


def logs(trial: Trial, summary: DataSummary) -> Iterator[str]:
    """Name the items that were found reversed, and say if the items fall into separate sets."""
    yield from (f"{what}: {why}." for what, _, why in summary.rows if what == REVERSED)
    for name, sizes in zip(trial.logged_names, trial.sets, strict=True):
        if sizes.size > 1:
            yield (
                f"The students{f' of {name}' * trial.several} fall into {sizes.size:,} sets that "
                f"share no items; the largest has {sizes[0]:,} of {sizes.sum():,}. The logs cannot "
                "tell an abler set from an easier set of items, so traits are compared across "
                "sets only by assumption."
            )


def references(trial: Trial) -> Iterator[str]:
    """Name the level that each categorical covariate's coefficients are measured against."""
    sources = dict(zip(trial.design.names, trial.design.sources, strict=True))
    levels = {sources[term]: reference for term, (_, reference) in trial.design.contrasts.items()}
    if levels:
        against = ", ".join(f"{column}={level}" for column, level in levels.items())
        yield f"The coefficients of categories are measured against {against}."


def attrition(trial: Trial, table: pd.DataFrame) -> Iterator[str]:
    """Give the share of each arm without an outcome, if there is any."""
    if table["missing"].any():
        *rest, last = (f"{table['share'][name]:.1%} of {name}" for name in trial.names[::-1])
        yield (
            f"The outcome is missing for {', '.join(rest)} and {last} students. They stay in the "
            "model, which takes it to be missing at random."
        )


def faults(
    trial: Trial, priors: Priors, observed: Mapping[str, np.ndarray], draws: xr.Dataset
) -> list[str]:
    """Say which faults of release 0.1.2 touch a fit that it made."""
    responses, outcome = (trial.student, trial.item, observed["response"]), observed["outcome"]
    groups = [pd.Series(group.index) for group in trial.groups]
    skew = np.mean((outcome - outcome.mean()) ** 3) / outcome.std() ** 3
    family = choose_family("auto", outcome, {}, DataSummary())
    floors = [
        draws[name].min() < 1.1 * _OLD_FLOOR * prior["sigma"]
        and _OLD_FLOOR * prior["sigma"] > 0.01 * scale
        for name, scale in (
            ("outcome_sd", outcome.std()),
            ("outcome_group_sd", outcome.std()),
            ("trait_group_sd", 1),
        )
        if (prior := priors.get(name))
    ]
    found = {
        "The outcome is bounded, coarse or skewed, and was taken as normal, which can fake or "
        "hide a slope.": family.discrete(outcome).any() or abs(skew) > _SKEWED,
        "Copies in the logs counted as further attempts.": screening.copies(*responses).any(),
        "An item keyed in reverse distorted the trait.": screening.reversed_items(*responses),
        "Labels of groups that may restart were taken as crossed.": any(
            may_restart(*pair) for pair in combinations(groups, 2)
        ),
        "A vague prior forced an SD upwards.": any(floors),
    }
    return [sentence for sentence, touches in found.items() if touches]


def methods(spec: Specification, label: str) -> str:
    """Describe the model, for a paper's methods section."""
    trial, family = spec.trial, spec.family
    measurement = (
        "a two-parameter logistic model, whose discriminations had geometric mean 1"
        if spec.two_parameter
        else "a Rasch model"
    ) + ", with graded responses for partial credit" * bool(trial.top.max() > 1)
    terms = [*trial.design.names, *(f"random {g.column} effects" for g in trial.groups)]
    outcome = f"{label} was normal" if family.plain else f"The latent {label} was modelled"
    sentences = [
        f"Treated students' responses measured a latent trait through {measurement}.",
        "The trait was normal, with the same distribution in every arm.",
        f"Each treated arm was compared with {trial.names[0]}. One with logs had a trait of its "
        "own, and in one without, the effect varied with the covariates." * trial.several,
        f"{outcome} with an SD for each arm, linear in the trait under control, and with a "
        f"treatment effect that was {'quadratic' if spec.quadratic else 'linear'} in the trait.",
        "" if family.plain else family.methods(),
        f"Both equations included {', '.join(terms)}." if terms else "",
        f"Each {trial.block.column} had its own mean outcome." if trial.block else "",
        "Covariates were assumed to have the same direct effects under control and under a "
        "treatment with logs, and missing outcomes to be missing at random. The average effect is "
        "the mean over all randomized students in the outcome's units, and standardized effects "
        "use the pooled SD of the outcome.",
    ]
    return " ".join(filter(None, sentences))
