"""The example that ``python -m bayes_edu`` fits."""

from bayes_edu.datasets.school import school_scores
from bayes_edu.models.interaction.model import InteractionFactorAnalysis


def example() -> InteractionFactorAnalysis:
    """Return the model of a simulated school with three factors."""
    return InteractionFactorAnalysis(school_scores())
