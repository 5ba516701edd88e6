"""IEA's TIMSS files as a study: predictors, benchmark outcomes, schools and weights."""

from bayes_edu.timss.loader import load
from bayes_edu.timss.study import Study

__all__ = ["Study", "load"]
