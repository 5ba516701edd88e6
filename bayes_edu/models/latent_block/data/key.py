"""Raw multiple-choice options: score them by a key, and find keys that look wrong."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayes_edu.errors import DataError, listing
from bayes_edu.models.latent_block.data.answers import ID_ADVICE, Sheet, plain, shown
from bayes_edu.models.latent_block.data.design import Design
from bayes_edu.models.latent_block.data.scale import MAX_CATEGORIES

FEW_OPTIONS = 12  # with more labels in all, answers are free text, and any may be new
_FALSE_ALARMS = 0.05  # for a whole test


@dataclass(frozen=True)
class Key:
    """Each item's options: the right one, then the wrong ones from the commonest.

    The first ``apart`` wrong options have a category each. The other wrong ones share the next,
    and the right option has the last.
    """

    options: dict[str, list[Any]]
    apart: int

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each category."""
        wrong = [f"distractor {rank + 1}" for rank in range(self.apart)]
        return (*wrong, "other wrong" if wrong else "wrong", "right")

    @property
    def points(self) -> np.ndarray:
        """Each category's worth."""
        return np.append(np.zeros(self.apart + 1), 1.0)

    def categories(self, sheet: Sheet) -> np.ndarray:
        """Return the category of each of the sheet's choices."""
        offered = {plain(x): x for options in self.options.values() for x in options}
        if len(offered) <= FEW_OPTIONS:
            known = listing(sorted(offered.values(), key=str), FEW_OPTIONS)
            expected = f"the options that were fitted: {known}. Leave a missing answer empty"
            sheet.refuse(~sheet.choices["plain"].isin(offered), expected)
        category = {
            (item, plain(option)): rank - 1 if rank else self.apart + 1
            for item, options in self.options.items()
            for rank, option in enumerate(options[: self.apart + 1])
        }
        pairs = zip(
            sheet.items.astype(str)[sheet.choices["item"]], sheet.choices["plain"], strict=True
        )
        return np.array([category.get(pair, self.apart) for pair in pairs], int)

    def written(self, design: Design, answer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return labels, and each of these answers' place among them."""
        rows = (self.options[str(item)] for item in design.items)
        labels = [label for row in rows for label in (*row[1 : self.apart + 2], row[0])]
        return np.array(labels, object), design.categories * design.item + answer

    def arguments(self) -> dict[str, Any]:
        """Return the ``key`` and ``distractors`` that give this coding whatever the answers."""
        wrong = {item: options[1 : self.apart + 1] for item, options in self.options.items()}
        right = {item: options[0] for item, options in self.options.items()}
        return {"key": right, "distractors": wrong if self.apart else False}


def _right_options(sheet: Sheet, key: Any, wide: bool) -> dict[str, Any]:
    """Return the key by the name of each item."""
    if isinstance(key, Mapping | pd.Series):
        given = {str(shown(item)).strip(): option for item, option in key.items()}
    elif wide and isinstance(key, Iterable) and not isinstance(key, str | set | pd.DataFrame):
        if len(key := list(key)) != len(sheet.columns):
            raise DataError(
                f"key has {len(key)} options, and {sheet.table.name} has {len(sheet.columns)} "
                f"item columns: {listing(sheet.columns)}. Name a column of IDs with student=, and "
                "drop any other that is not an item."
            )
        return _right_options(sheet, dict(zip(sheet.columns, key, strict=True)), wide)
    else:
        raise DataError(
            "key must give each item's right option: as a dict or Series by item or, for a wide "
            "table, as a list in the order of the columns."
        )
    items = sheet.items.tolist()
    right = {str(item): shown(given.get(str(item))) for item in items}
    for item, option in zip(items, right.values(), strict=True):
        if not isinstance(option, str | int | float) or plain(option) in ("", "nan"):
            raise DataError(
                f"key must give one right option for {item!r}; got {option!r}. If that is not an "
                f"item, drop it. {ID_ADVICE.format(item) if wide else ''}".strip()
            )
    return right


def _wrong_options(sheet: Sheet, right: Mapping[str, Any]) -> dict[str, list[Any]]:
    """List each item's wrong options from the commonest."""
    spelt = sheet.choices.assign(text=sheet.choices["label"].astype(str)).sort_values("text")
    options = spelt.groupby(["item", "plain"], sort=False).agg({"count": "sum", "label": "first"})
    wrong: dict[str, list[Any]] = {item: [] for item in right}
    ranked = options["label"].iloc[np.argsort(-options["count"].to_numpy(), kind="stable")]
    for (item, option), label in ranked.items():
        if option != plain(right[name := str(sheet.items[item])]):
            wrong[name].append(shown(label))
    return wrong


def _kept_apart(distractors: Any, wrong: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    """Return each item's wrong options that have categories of their own."""
    if isinstance(distractors, bool | np.bool_):
        usual = int(np.median([len(options) for options in wrong.values()]))
        apart = int(np.clip(usual - 1, 1, MAX_CATEGORIES - 2)) if distractors else 0
        return {item: options[:apart] for item, options in wrong.items()}
    if isinstance(distractors, Mapping) and all(
        isinstance(options, list | tuple)
        and len(options) <= MAX_CATEGORIES - 2
        and all(isinstance(shown(option), str | int | float) for option in options)
        for options in distractors.values()
    ):
        given = {str(shown(item)): list(map(shown, x)) for item, x in distractors.items()}
        if missing := [item for item in wrong if item not in given]:
            raise DataError(f"distractors lists no wrong options for {listing(missing)}.")
        return {item: given[item] for item in wrong}
    raise DataError(
        "distractors must be True, False, or a dict that lists for each item up to "
        f"{MAX_CATEGORIES - 2} of its wrong options."
    )


def read_key(sheet: Sheet, key: Any, distractors: Any, wide: bool) -> Key:
    """Check the user's key against the answers, and rank each item's wrong options."""
    right = _right_options(sheet, key, wide)
    wrong = _wrong_options(sheet, right)
    named = _kept_apart(distractors, wrong)
    apart, options = max(map(len, named.values())), {}
    for item, first in named.items():
        taken = {plain(option) for option in (right[item], *first)}
        if len(taken) <= len(first):
            raise DataError(f"An option of {item!r} is listed twice in key and distractors.")
        # A simulated answer needs a label in every category, even one that nobody chose.
        unchosen = [f"other {rank + 1}" for rank in range(apart + 1)]
        spare = [x for x in unchosen if plain(x) not in taken]
        rest = [x for x in wrong[item] if plain(x) not in taken] or spare[-1:]
        options[item] = [right[item], *first, *spare[: apart - len(first)], *rest]
    return Key(options, apart)


def doubtful_keys(sheet: Sheet, key: Key, design: Design, choice: np.ndarray) -> pd.DataFrame:
    """List the items whose key nobody chose, or on which the stronger students chose otherwise.

    A wrong option casts doubt if those who chose it score higher on the other items than those
    who chose the key, and higher than everyone else by more than chance.
    """
    rest = design.rest_scores(key.categories(sheet)[choice])
    known = ~np.isnan(rest)
    sums = {
        name: np.bincount(choice[known], rest[known] ** power, len(sheet.choices))
        for power, name in enumerate(("students", "sum", "squares"))
    }
    options = sheet.choices.assign(**sums).groupby(["item", "plain"], sort=False)
    table = options[[*sums, "count"]].sum().assign(option=options["label"].first())
    whole = table.groupby("item")[list(sums)].transform("sum")
    table["score"], mean = table["sum"] / table["students"], whole["sum"] / whole["students"]
    variance = (whole["squares"] / whole["students"] - mean**2).clip(1e-12)
    error = np.sqrt(variance * (1 / table["students"] - 1 / whole["students"]))
    table["z"] = ((table["score"] - mean) / error.where(error > 0)).fillna(0)
    limit, rows = -ndtri(_FALSE_ALARMS / max(len(table) - len(key.options), 1)), {}
    for item, each in table.groupby("item"):
        each, option = each.droplevel("item"), key.options[str(sheet.items[item])][0]
        keyed = each.reindex([plain(option)]).iloc[0]
        rivals = each[~(each["score"] <= keyed["score"])].sort_values(["z", "count"])
        if len(rivals) and (np.isnan(keyed["count"]) or rivals["z"].iloc[-1] > limit):
            rival = rivals.iloc[-1]
            scores = keyed["score"], rival["score"]
            counts = int(np.nan_to_num(keyed["count"])), rival["count"]
            rows[sheet.items[item]] = (option, shown(rival["option"]), *counts, *scores)
    columns = ["key", "likelier", "chose_key", "chose_likelier", "key_score", "likelier_score"]
    return pd.DataFrame(list(rows.values()), pd.Index(rows, name="item"), columns)


def doubt_sentence(doubts: pd.DataFrame) -> str:
    """Name the first few doubtful keys, each with the option that looks right."""
    named = [
        f"{listing([x.Index])} ({listing([x.likelier])} for {listing([x.key])})"
        for x in doubts[:5].itertuples()
    ]
    more = f" and {len(doubts) - 5:,} more" if len(doubts) > 5 else ""
    return f"the stronger students chose another option on {', '.join(named)}{more}"
