"""The example that ``python -m bayes_edu`` fits."""

from bayes_edu.datasets.placement import placement_test
from bayes_edu.models.latent_block.model import LatentBlockModel


def example() -> LatentBlockModel:
    """Return the model of a placement test simulated from the paper's estimates."""
    return LatentBlockModel(placement_test())
