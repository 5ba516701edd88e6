"""Bind the sweep to prepared answers: their arrangement, dispersed starts, and the state."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_edu.errors import DataError
from bayes_edu.inference.sampler import Sampler, Values
from bayes_edu.models.latent_block.data.design import SIDES, Design
from bayes_edu.models.latent_block.sampler.search import Fixed, Search, Sizes
from bayes_edu.models.latent_block.sampler.state import (
    BlockPriors,
    Cells,
    Data,
    assign,
    empty_sides,
)
from bayes_edu.models.latent_block.sampler.sweep import State, sweep

_MONITORED_CELLS = 200
OCCUPIED = ["occupied_student_groups", "occupied_item_groups"]
_SCALARS: dict[str, tuple[str, ...]] = dict.fromkeys([*OCCUPIED, "log_joint"], ())


def arranged(design: Design, answer: np.ndarray) -> Data:
    """Arrange these answers for the kernels."""
    student_start, item_start, by_item, students = design.layout
    cells, answer = len(design.item), np.clip(answer, 0, design.categories - 1).astype(np.int8)
    chosen = np.random.default_rng(0).choice(cells, min(cells, _MONITORED_CELLS), replace=False)
    return Data(
        Cells(student_start, design.item.view(np.uint32), answer),
        Cells(item_start, students.view(np.uint32), answer[by_item]),
        np.column_stack([design.student[chosen], design.item[chosen]]),
    )


def _start(
    data: Data,
    priors: BlockPriors,
    fixed: Fixed,
    around: Sizes,
    goal: float,
    rng: np.random.Generator,
) -> Values:
    """Climb from this chain's own random labels, so that rival modes show as disagreement."""
    search = Search(data, priors, fixed, rng)
    rows, columns = (
        min(size or max(centre + int(rng.integers(-1, 3)), 1), most)
        for size, centre, most in zip(fixed, around, search.most, strict=True)
    )
    return dict(
        zip(("student_group", "item_group"), search.start((rows, columns), goal), strict=True)
    )


def _state(data: Data, priors: BlockPriors, values: Values, parameters: bool = True) -> State:
    """Count the blocks of these labels. Any other variable that is not given starts at zero."""
    sides = empty_sides(data, priors)
    slots = tuple(side.size.size - 2 for side in sides)
    blocks = np.zeros((*(slots if parameters else (0, 0)), priors.table.categories))
    fields = {"category_probability": blocks, "block_probability": np.zeros(blocks.shape[:2])}
    for name, side, most in zip(SIDES, sides, slots, strict=True):
        side.label[:] = values[f"{name}_group"]
        if side.label.min() < 0 or side.label.max() >= most:
            raise DataError(f"{name}_group must lie between 0 and {most - 1}.")
        fields[f"{name}_group"] = side.label.astype(np.int8)
        fields[f"{name}_groups"] = np.array([most])
        fields[f"{name}_proportion"] = np.zeros(most)
    for name in fields.keys() & values.keys():
        fields[name][:] = values[name]
    if "block_probability" in values:
        blocks[..., 1] = fields["block_probability"]
    assign(*sides, data, priors.table)
    return State(
        students=sides[0],
        items=sides[1],
        churn=np.zeros(1),
        step=np.full(1, 0.5),
        occupied_student_groups=sides[0].occupied,
        occupied_item_groups=sides[1].occupied,
        log_joint=np.zeros(1),
        cell_probability=np.zeros(len(data.monitored) if parameters else 0),
        **fields,
    )


def tuned_sampler(
    design: Design,
    answer: np.ndarray,
    priors: BlockPriors,
    sizes: Fixed,
    coords: Mapping[str, Any],
    around: Sizes,
    goal: float,
) -> Sampler:
    """Return the graph's sampler. Chains start near the sizes ``around`` and the ICL ``goal``."""
    data = arranged(design, answer)
    free: dict[str, tuple[str, ...]] = {
        f"{side}_groups": () for side, size in zip(SIDES, sizes, strict=True) if size is None
    }
    free |= {f"{side}_proportion": (f"{side}_cluster",) for side in SIDES}
    free |= {design.block_variable: design.block_dims}
    free |= {f"{side}_group": (side,) for side in SIDES}
    coords = {dim: labels for dim, labels in coords.items() if dim != "cell"}
    return Sampler(
        sweep,
        data,
        priors,
        start=partial(_start, data, priors, sizes, around, goal),
        state=partial(_state, data, priors),
        free=free,
        derived=_SCALARS | {"cell_probability": ("monitored",)},
        coords=coords | {"monitored": np.arange(len(data.monitored))},
        person_level=("student_group",),
        warmup=200,
        # Below about 10,000 answers a sweep costs less than storing its draw.
        sweeps=int(np.clip(15_000 // len(data.students.answer), 1, 3)),
    )


def size_sampler(sampler: Sampler) -> Sampler:
    """Return the same sampler, recording only the occupied sizes and the log joint."""
    return replace(
        sampler,
        state=partial(_state, sampler.data, sampler.priors, parameters=False),
        free={},
        derived=_SCALARS,
        person_level=(),
        warmup=500,
        sweeps=2 * sampler.sweeps,
    )
