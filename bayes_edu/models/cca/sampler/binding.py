"""Bind the sweep to prepared forms and priors."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_edu.inference.sampler import Dims, Sampler, Values
from bayes_edu.models.cca.data.forms import Forms
from bayes_edu.models.cca.sampler.state import Careless, Data, Link, State, Sums, Suspects
from bayes_edu.models.cca.sampler.sweep import sweep
from bayes_edu.models.cca.specification import BETWEEN, Sincerity, Specification

_FEW_LATENT_FORMS = 1000
_MANY_FORMS = 2000
_MOST_REPEATS = 50
_DERIVED = {
    "covariance": ("item", "other_item"),
    "x_link": ("dimension", "x_item"),
    "y_link": ("dimension", "y_item"),
}


def build_sampler(spec: Specification, sincerity: Sincerity | None) -> Sampler:
    """Return the tuned sampler. Only the normal likelihood needs ``sincerity``."""
    data, ordinal = _data(spec.forms, sincerity), spec.forms.items.ordinal
    return Sampler(
        sweep=_sweep,
        data=data,
        priors=spec.hyperparameters(),
        start=partial(_start, spec, data),
        state=partial(_state, spec, data),
        free=_free_variables(spec),
        derived={level + name: dims for level in spec.levels for name, dims in _DERIVED.items()},
        coords={dim: labels for dim, labels in spec.coords.items() if dim != "form"},
        person_level=("group_offsets",) if spec.forms.groups else (),
        warmup=400,
        # With many latent answers a sweep costs far more than storing its draw.
        sweeps=3 if len(data.answers) <= _FEW_LATENT_FORMS else 1,
        max_sweeps=48 if ordinal else 192,
    )


def _sweep(chain: SimpleNamespace, *arguments: Any) -> None:
    sweep(chain.state, chain.between, *arguments)


def _free_variables(spec: Specification) -> Dims:
    free: dict[str, tuple[str, ...]] = {"coefficients": ("term", "item")}
    for level in spec.levels:
        free |= {
            f"{level}x_precision": ("x_item", "other_x_item"),
            f"{level}y_precision": ("y_item", "other_y_item"),
            f"{level}x_direction": ("dimension", "x_item"),
            f"{level}y_direction": ("dimension", "y_item"),
            f"{level}link_scale": ("dimension",),
        }
        if f"{level}rank" in spec.priors:
            free[f"{level}rank"] = ()
    if "inclusion" in spec.priors:
        free |= {"x_included": ("x_item",), "y_included": ("y_item",)}
    if spec.forms.items.ordinal:
        free["cutpoints"] = ("item", "cutpoint")
    if spec.forms.groups:
        free["group_offsets"] = ("group_label", "item")
    if spec.forms.patterns:
        free |= {"careless_share": (), "careless_answer": ("pattern",)}
    return free


def _data(forms: Forms, sincerity: Sincerity | None) -> Data:
    rows, counted = np.argsort(forms.tie_break), np.ones(len(forms), bool)
    if sincerity is not None:
        counted[forms.suspects[0]] = sincerity.counted
    rows = rows[counted[rows]]
    answers, terms, group = (
        forms.items.encode(forms.answers[rows]),
        forms.terms[rows],
        forms.group[rows],
    )

    def by_group(values: np.ndarray) -> np.ndarray:
        totals = np.zeros((forms.groups, values.shape[1]))
        if forms.groups:
            np.add.at(totals, group[: len(values)], values)
        return totals

    sizes = np.maximum(by_group(np.ones((len(rows), 1))), 1)
    means = by_group(terms) / sizes
    # Terms that are constant within groups must stay apart from the others.
    rotation = np.linalg.eigh(terms.T @ terms - 0.999 * means.T @ (sizes * means))[1]
    rotation, design = np.ascontiguousarray(rotation), terms @ rotation
    # Complete forms come first.
    count = 0 if forms.items.ordinal else int((~forms.missing[rows].any(axis=1)).sum())
    complete = answers[:count]
    summed = Sums(
        count,
        complete.T @ complete,
        design[:count].T @ complete,
        design.T @ design,
        by_group(np.ones((count, 1))).ravel(),
        by_group(complete),
        by_group(design[:count]),
    )
    return Data(
        summed,
        answers[count:].copy(),
        design[count:].copy(),
        group[count:].copy() if forms.groups else np.empty(0, np.int64),
        rotation,
        means @ rotation,
        forms.group_unit.copy(),
        forms.items.categories,
        forms.keys,
        _suspects(forms, sincerity),
        *_repeats(forms, len(rows) - count),
    )


def _repeats(forms: Forms, latent: int) -> tuple[int, int, int]:
    """Say how often a sweep repeats the moves within groups, between them, and of the groups.

    With many forms the ranks mix slowest, and their moves cost little beside a pass over the
    latent answers.
    """
    if forms.items.ordinal:
        latent -= forms.suspects[0].size
    cost = max(7 * len(forms.items), 100)  # of a link's moves, in latent forms
    within = (3 if len(forms) > _MANY_FORMS else 1) + latent // cost
    groups = 1 + min(latent // (4 * (forms.groups + cost)), 4)
    return min(within, _MOST_REPEATS), min(1 + forms.groups // cost, _MOST_REPEATS), groups


def _suspects(forms: Forms, sincerity: Sincerity | None) -> Suspects:
    (rows, pattern), eligible = forms.suspects, int(forms.eligible.sum())
    none, no_rows = np.empty(0), np.empty(0, np.int64)
    if sincerity is None:
        order = np.argsort(forms.tie_break[rows])
        rows, pattern = rows[order], pattern[order]
        chance = np.exp(forms.log_chance(rows))
        return Suspects(eligible, pattern, forms.tie_break[rows], chance, no_rows, none)
    kinds, counts = np.unique(
        np.column_stack([pattern, sincerity.rate]), axis=0, return_counts=True
    )
    return Suspects(
        eligible, kinds[:, 0].astype(np.int64), no_rows, none, counts, kinds[:, 1].copy()
    )


def _link(spec: Specification, level: str, values: Values) -> Link:
    split, items = spec.forms.items.split, len(spec.forms.items)
    fields: dict[str, Any] = {
        "rank": spec.options[f"{level}dimensions"],
        "x_included": np.ones(split),
        "y_included": np.ones(items - split),
    }
    free = _free_variables(spec)
    fields |= {name: values[level + name] for name in Link._fields if level + name in free}
    for name, value in fields.items():
        whole = name in ("rank", "x_included", "y_included")
        fields[name] = np.array(value, np.int64 if whole else float, order="C", ndmin=1)
    return Link(
        **fields,
        x_link=np.zeros_like(fields["x_direction"]),
        y_link=np.zeros_like(fields["y_direction"]),
        precision=np.zeros((items, items)),
        covariance=np.zeros((items, items)),
    )


def _state(spec: Specification, data: Data, values: Values) -> SimpleNamespace:
    """Return the sweep's two records, beside each of their arrays under its recorded name."""
    items, free = spec.forms.items, _free_variables(spec)
    absent: dict[str, Any] = {
        "coefficients": (),
        "group_offsets": (0, len(items)),
        "cutpoints": (len(items), 0),
        "careless_share": 0,
        "careless_answer": 0,
    }
    fields = {
        name: np.array(values[name], float, order="C", ndmin=1) if name in free else np.empty(shape)
        for name, shape in absent.items()
    }
    sincere, suspects = np.ones(len(data.answers), bool), data.suspects
    if suspects.form.size:
        sincere[suspects.form] = (
            values["careless_share"] * suspects.eligible < suspects.form.size / 2
        )
    links = {level: _link(spec, level, values) for level in spec.levels}
    state = State(
        links[""],
        fields["coefficients"],
        fields["group_offsets"],
        fields["cutpoints"],
        Careless(fields["careless_share"], fields["careless_answer"], sincere, np.array([3])),
        items.bounds(fields["cutpoints"]),
        np.zeros(data.answers.shape),
    )
    named = {level + k: v for level, link in links.items() for k, v in link._asdict().items()}
    return SimpleNamespace(state=state, between=links.get(BETWEEN), **named, **fields)


def _start(spec: Specification, data: Data, rng: np.random.Generator) -> Values:
    """Scatter the starts around uncorrelated sets, with the observed shares of each category."""
    forms, most = spec.forms, spec.most_dimensions
    items = len(forms.items)
    values: dict[str, Any] = {"coefficients": rng.normal(0, 0.1, (forms.terms.shape[1], items))}
    for level in spec.levels:
        values[f"{level}link_scale"] = rng.lognormal(-2, 0.5, most)
        values[f"{level}rank"] = np.array(rng.integers(min(most, 2) + 1))
        for side in "xy":
            correlation = forms.correlation[forms.items.part(side), forms.items.part(side)]
            size, weight = len(correlation), rng.uniform(0.02, 0.5)
            start = np.linalg.inv((1 - weight) * correlation + weight * np.eye(size))
            values[f"{level}{side}_precision"] = (start + start.T) / 2
            values[f"{level}{side}_direction"] = rng.normal(0, size**-0.5, (most, size))
            values[f"{level}{side}_included"] = rng.integers(2, size=size)
    if forms.items.ordinal:
        levels = np.arange(data.categories.max())
        counts = np.stack([(data.answers == level).sum(axis=0) for level in levels], axis=1)
        shares = rng.gamma(counts + 1.0).cumsum(axis=1)
        values["cutpoints"] = ndtri(shares[:, :-1] / shares[:, -1:])
    if forms.groups:
        values["group_offsets"] = np.zeros((forms.groups, items))
    if forms.patterns:
        uniform = (forms.suspects[0].size + 1) / (data.suspects.eligible + 2)
        values["careless_share"] = np.array(uniform * rng.uniform(0.2, 1))
        values["careless_answer"] = rng.dirichlet(np.full(len(forms.patterns), 5.0))
    return values
