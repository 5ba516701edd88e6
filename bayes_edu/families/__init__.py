"""Kinds of outcome. One object holds all that a kind needs, and any model can take it."""

from bayes_edu.families.base import Family
from bayes_edu.families.curved import Curved
from bayes_edu.families.latent import Latent
from bayes_edu.families.levels import Levels
from bayes_edu.families.logit import Logit
from bayes_edu.families.normal import Normal
from bayes_edu.families.reading import choose_family, read_scores

__all__ = [
    "Curved",
    "Family",
    "Latent",
    "Levels",
    "Logit",
    "Normal",
    "choose_family",
    "read_scores",
]
