"""The definition of the model: its priors, and its PyMC graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_edu.models.latent_block.data.design import SIDES, Design
from bayes_edu.priors import Prior, Priors


def default_priors(design: Design) -> dict[str, Prior]:
    """Return the paper's priors, with a flat Dirichlet for blocks of several categories."""
    priors = {
        design.block_variable: (
            Prior("Beta", "a block's chance of a right answer", alpha=1, beta=1)
            if design.categories == 2
            else Prior("Dirichlet", "a block's chance of each category of answer", a=1)
        )
    }
    for side in SIDES:
        priors[f"{side}_proportion"] = Prior("Dirichlet", f"the {side} groups' shares", a=4)
    for side in SIDES:
        meaning = f"the number of {side} groups, from 1, for size_probabilities; ICL ignores it"
        priors[f"{side}_groups"] = Prior("Poisson", meaning, mu=1)
    return priors


def block_concentration(design: Design, priors: Priors) -> np.ndarray:
    """Return the blocks' prior as a Dirichlet's parameter for each category."""
    prior = priors[design.block_variable]
    if design.categories == 2:
        return np.array([prior["beta"], prior["alpha"]])
    return np.full(design.categories, prior["a"])


def build_graph(
    design: Design,
    answer: np.ndarray,
    priors: Priors,
    coords: Mapping[str, Any],
    open_sizes: Mapping[str, np.ndarray],
) -> pm.Model:
    """Return the graph. ``open_sizes`` holds the prior of each number of groups left open."""
    with pm.Model(coords={dim: x for dim, x in coords.items() if dim != "cell"}) as graph:
        graph.add_coord("cell", length=len(design.item))
        students, items = (_labels(side, priors, coords, open_sizes.get(side)) for side in SIDES)
        name, dims = design.block_variable, design.block_dims
        if design.categories == 2:
            blocks, family = priors[name].variable(name, dims=dims), pm.Bernoulli
        else:
            concentration = block_concentration(design, priors)
            blocks, family = pm.Dirichlet(name, concentration, dims=dims), pm.Categorical
        # PyTensor would inspect a NumPy index element by element.
        student, item = pt.constant(design.student), pt.constant(design.item)
        family("answer", blocks[students[student], items[item]], observed=answer, dims="cell")
    return graph


def _labels(side: str, priors: Priors, coords: Mapping[str, Any], sizes: np.ndarray | None) -> Any:
    slots = coords[f"{side}_cluster"]
    concentration = np.full(slots.size, priors[f"{side}_proportion"]["a"])
    shares = pm.Dirichlet(f"{side}_proportion", concentration, dims=f"{side}_cluster")
    if sizes is not None:
        # The first k shares of a symmetric Dirichlet, rescaled, are again such a Dirichlet.
        shares = shares * pt.lt(slots, pm.Categorical(f"{side}_groups", sizes))
        shares = shares / shares.sum()
    return pm.Categorical(f"{side}_group", shares, dims=side)
