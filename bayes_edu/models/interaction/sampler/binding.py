"""Bind the sweep to a model's data and priors."""

from functools import partial

import numpy as np

from bayes_edu.inference.sampler import Dims, Sampler
from bayes_edu.models.interaction.data.gradebook import Gradebook
from bayes_edu.models.interaction.sampler.layout import chain_state, sweep_data, sweep_priors
from bayes_edu.models.interaction.sampler.starts import start
from bayes_edu.models.interaction.sampler.sweep import sweep
from bayes_edu.priors import Priors

_MOST_WORK = 10_000_000  # scores times sweeps for each draw, so that a default fit ends
_PRIVATE = ("student", "teacher", "group_level")


def free_dims(book: Gradebook) -> Dims:
    """Return the dims of each free variable of the graph."""
    free: dict[str, tuple[str, ...]] = {"intercept": (), book.noise_name: ()}
    if book.design.names:
        free["standardized_coefficients"] = ("covariate",)
    if book.rank is None:
        free["rank"] = ()
    if book.slots:
        free["factor_scale"] = ("slot",)
    for role in ("student", "teacher"):
        free |= {f"{role}_scale": (), f"{role}_raw": ("term", role)}
        if book.slots:
            free[f"{role}_weights"] = ("slot", f"{role}_regressor")
    if book.groups:
        free |= {"group_scale": ("grouping",), "group_raw": ("group_level",)}
    if book.growth.trends:
        free |= {"trend_scale": ("trend",), "trend_shape": ("trend", "growth_feature")}
        free["trend_raw"] = ("trend", "student")
    return free | book.family.free


def tuned_sampler(book: Gradebook, priors: Priors, scores: np.ndarray) -> Sampler:
    """Return the sampler for these scores."""
    data, arranged = sweep_data(book, priors, np.array(scores, float)), sweep_priors(book, priors)
    free = free_dims(book)
    return Sampler(
        sweep,
        data,
        arranged,
        start=partial(start, book, data, arranged),
        state=partial(chain_state, book, data, arranged),
        free=free,
        derived={"fitted": ("cell",)},
        coords=book.coords | {"cell": np.arange(data.cells.shape[1])},
        person_level=tuple(name for name, dims in free.items() if dims and dims[-1] in _PRIVATE),
        warmup=300 if book.rank is None else 100,
        sweeps=2 if book.rank is None else 1,
        max_sweeps=int(np.clip(_MOST_WORK // scores.size, 8, 256)),
    )
