"""What a fit shows, in sentences."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.inference.diagnostics import MIN_ESS, mixing_table
from bayes_edu.models.interaction.analyses.people import factor_information
from bayes_edu.models.interaction.analyses.reversals import reversal_shares
from bayes_edu.models.interaction.data.gradebook import TIER, Gradebook
from bayes_edu.models.interaction.draws import Posterior

CLAIM = 0.95
_BINARY_SCALE = "the latent scale, on which scores have an SD of 1 and the threshold is 0"
_MANY_REVERSALS = 0.1


def findings(fit: Posterior, posterior: xr.Dataset, ranks: pd.Series | None) -> list[str]:
    """Lead with the answer. ``ranks`` holds their probabilities, if the data chose the rank."""
    book, family = fit.book, fit.book.family
    if ranks is None:
        sentences = ["The rank was held fixed, so this fit does not test for an interaction."]
    else:
        sentences = [_answer(fit, 1 - ranks[0]), _rank(posterior, ranks)]
        if ranks.iloc[-1] > 0.2 and book.slots < min(map(len, book.sides)) - 1:
            sentences.append("The data may support more factors than max_rank allows.")
    sentences += family.findings(fit.raw)
    if family.bent(fit.raw):
        sentences.append(
            "An interaction that only fans out the raw scores cannot be told from this bend in "
            'the scale, and was removed with it. If every point is worth the same, family="normal" '
            "counts it."
        )
    sentences += _growth(book)
    scale = _BINARY_SCALE if book.binary else family.scale_name
    sentences.append(f"Effects, coefficients and SDs are on {scale}.")
    if book.slots:
        known = np.median(factor_information(fit.joint, "student"))
        advice = " That is too little for decisions about individuals." if known < 0.5 else ""
        sentences.append(f"The data reveal {known:.0%} of a typical student's factors.{advice}")
    return [*sentences, "Unless students were assigned at random, these effects are not causal."]


def _answer(fit: Posterior, chance: float) -> str:
    odds = "above 0.999" if chance > 0.999 else f"{chance:.3f}"
    beyond = "" if fit.book.family.plain else " beyond what the scale, the noise and growth explain"
    if chance <= CLAIM:
        return f"The data do not show an interaction{beyond}: its probability is {odds}."
    low, middle, high = np.quantile(reversal_shares(fit), [0.05, 0.5, 0.95])
    kind = "The data cannot say whether it changes who is best for whom"
    if low > _MANY_REVERSALS:
        kind = "It changes who is best for whom"
    elif high < _MANY_REVERSALS:
        kind = "It changes by how much one teacher is better, but seldom who is best for whom"
    doubt = (
        ' Under family="normal", unequal noise, a bent scale or growth can pose as one.'
        if fit.book.family.plain
        else ""
    )
    return (
        f"The data show an interaction{beyond}: its probability is {odds}. {kind}: the better of "
        f"two teachers on average is the worse for a given student {middle:.0%} of the time "
        f"({low:.0%} to {high:.0%}).{doubt}"
    )


def _rank(posterior: xr.Dataset, ranks: pd.Series) -> str:
    low, high = np.quantile(posterior["rank"], [0.05, 0.95], method="inverted_cdf")
    text = f"The number of factors is {f'{low} to {high}' if low < high else low}"
    mixing = mixing_table(posterior[["rank"]])["ess"]
    rough = ", though its probabilities are rough" if (mixing < MIN_ESS).any() else ""
    return f"{text}, with at least 90% probability; {ranks.idxmax()} is likeliest{rough}."


def _growth(book: Gradebook) -> list[str]:
    sentences = []
    if book.time == TIER:
        sentences.append(
            f"Teachers fall into {book.stages[TIER].nunique()} tiers that students do not repeat, "
            "as grades do. The tiers were treated as time, in order of their scores, and teachers "
            "are compared only within one. If you have the grade or year, pass it as time=."
        )
    if book.growth.trends:
        along = " and ".join(map(str, book.growth.columns))
        sentences.append(
            f"Each student has a rate of their own along {along}, which is not counted as an "
            "interaction."
        )
    return sentences
