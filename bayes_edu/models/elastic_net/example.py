"""The example that ``python -m bayes_edu`` fits."""

from bayes_edu.datasets.survey import student_survey
from bayes_edu.models.elastic_net.model import ElasticNetLogit


def example() -> ElasticNetLogit:
    """Return the model of a simulated survey in 60 schools, with some missing answers."""
    return ElasticNetLogit(student_survey(schools=60, missing=0.02), group="school")
