"""What a column's values show about its scale: codes that lie off it, and words out of order."""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

_FEWEST_VALUES = 20
_MOST_CODES = 5
_LONGEST_SCALE = 11
_SURPRISE = 7  # minus the log of the chance that real values would leave such a gap
# On a long scale, codes stand out by their digits: 98, 999.9, 777, -9, or a -1 below positives.
_CODE = re.compile(r"-?(9+\.?9*[5-9]|([5-8])\2+)|-[1-9]")


def off_scale(values: np.ndarray) -> list[float]:
    """Return the values at either end that look like codes for a missing answer."""
    values = values[~np.isnan(values)]
    if values.size < _FEWEST_VALUES:
        return []
    if (values[:_FEWEST_VALUES] % 1).any() and not any(map(_is_code, (values.min(), values.max()))):
        return []
    tally = pd.Series(values).value_counts(sort=False).sort_index()
    levels, counts = tally.index.to_numpy(), tally.to_numpy()
    lows = range(min(_MOST_CODES, (levels < 0).sum()), -1, -1)
    for low, high in product(lows, range(min(_MOST_CODES, len(levels) - 2), -1, -1)):
        top = len(levels) - high
        rest, sizes = levels[low:top], counts[low:top]
        if (
            len(rest) > 1
            and (not high or _lie_apart(levels[top:], counts[top:], rest, sizes))
            and (not low or _lie_apart(levels[:low], counts[:low], rest[::-1], sizes[::-1]))
        ):
            return [*levels[:low].tolist(), *levels[top:].tolist()]
    return []


def _is_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.15g}"))


def _lie_apart(codes: np.ndarray, uses: np.ndarray, rest: np.ndarray, sizes: np.ndarray) -> bool:
    """Tell whether a gap sets these values apart from the rest, whose last is the nearest."""
    gap, span, least = min(abs(codes - rest[-1])), abs(rest[-1] - rest[0]), min(rest[0], rest[-1])
    below_zero, two_sided = codes[-1] < 0 <= least, set(-codes) == set(rest)
    if gap < 2 or (below_zero and gap + least < 3) or two_sided:
        return False
    coded = np.array([_is_code(code) for code in codes])
    if least in (0, 1) and span + 1 == len(rest) <= _LONGEST_SCALE and not (rest % 1).any():
        # Ratings stop short, where counts fade out and would spread over the gap.
        fading = (sizes[-1] / sizes.max()) ** (1 / max(1, span - sizes.argmax()))
        expected = sizes[-1] * (fading ** np.arange(1, min(gap, _LONGEST_SCALE))).sum()
        # Beside so short a scale, 6 to 9 are codes too, as is any rare value far from it.
        clear = coded[-1] or codes[-1] == 9 or (codes[-1] == 8 and gap + least > 3)
        clear = clear and (coded | np.isin(codes, (6, 7, 8, 9))).all()
        stray = gap > 2 * span and expected > _SURPRISE and uses.sum() < sizes.sum() / 4
        if stray or (clear and expected + uses.sum() * np.log(gap) > _SURPRISE):
            return True
    if not coded.all():
        return False
    steps = gap / np.median(abs(np.diff(rest[-10:])))
    piled = steps > 2 and uses.max() * np.log(steps) > 2 * _SURPRISE
    if piled and (below_zero or (gap > span / 2 and abs(codes).max() >= 9)):
        return True
    return (below_zero or gap > 2 * span) and all("9" in f"{code:g}" for code in codes)


def sorted_by_spelling(labels: Sequence[str]) -> bool:
    """Tell whether ordered labels may owe their order to the alphabet alone."""
    if len(labels) < 3 or list(labels) not in (sorted(labels), sorted(labels, key=str.casefold)):
        return False
    # Labels that carry their own order: "2 to 5", "Grade B", "III", "a) Never".
    shared = set.intersection(*(set(label.split()) for label in labels))
    endings = [" ".join(w for w in label.split() if w not in shared) for label in labels]
    numbers = [float(m[0]) for label in labels if (m := re.search(r"\d+(\.\d+)?", label))]
    if len(numbers) == len(labels):
        return numbers != sorted(numbers)
    return not all(re.match(r"[IVX]*$|[A-Za-z]{1,2}$|[A-Za-z][).:]", end) for end in endings)
