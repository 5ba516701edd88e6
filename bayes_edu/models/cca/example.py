"""The example that ``python -m bayes_edu`` fits."""

from bayes_edu.datasets.evaluations import course_evaluations
from bayes_edu.models.cca.model import ProbabilisticCCA


def example() -> ProbabilisticCCA:
    """Return the model of simulated evaluations with one shared dimension, and careless forms."""
    forms = course_evaluations(careless=0.1)
    return ProbabilisticCCA(forms, list(forms)[:8], list(forms)[8:], likelihood="ordinal")
