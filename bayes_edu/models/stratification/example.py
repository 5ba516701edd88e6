"""The example that ``python -m bayes_edu`` fits."""

from bayes_edu.datasets.trial import tutoring_trial
from bayes_edu.models.stratification.model import LatentPrincipalStratification


def example() -> LatentPrincipalStratification:
    """Return the model of a simulated trial, randomized within pairs of schools."""
    students, responses = tutoring_trial()
    covariates = list(students.loc[:, "pretest":])
    return LatentPrincipalStratification(
        students, responses, covariates=covariates, groups=["school", "teacher"], block="pair"
    )
