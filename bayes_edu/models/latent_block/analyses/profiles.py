"""Find groups whose profiles are nearly equal, which the paper warns make the sizes unstable."""

from itertools import combinations

import numpy as np
import pandas as pd

NEAR_EQUAL = 0.15  # just above the gap of 0.13 between the two item groups that the paper names


def profile_gaps(blocks: np.ndarray, students: np.ndarray, items: np.ndarray) -> pd.DataFrame:
    """Return each pair's root mean square gap, weighted by the other side's shares."""
    rows = [
        (side, first, second, np.sqrt((profiles[first] - profiles[second]) ** 2 @ shares))
        for side, profiles, shares in (("student", blocks, items), ("item", blocks.T, students))
        for first, second in combinations(range(len(profiles)), 2)
    ]
    table = pd.DataFrame(rows, columns=["side", "first", "second", "gap"]).astype({"gap": float})
    return table.assign(near_equal=table["gap"] < NEAR_EQUAL).sort_values("gap", ignore_index=True)


def near_equal_sentence(gaps: pd.DataFrame) -> str:
    """Name the closest pairs; empty if no pair is near-equal."""
    close = gaps[gaps["near_equal"]]
    named = [f"{x.side} groups {x.first} and {x.second} ({x.gap:.3f})" for x in close.itertuples()]
    more = f" and {len(named) - 3} more pairs" if len(named) > 3 else ""
    return (
        f"Some profiles differ by less than {NEAR_EQUAL} in probability: "
        f"{', '.join(named[:3])}{more}."
        if named
        else ""
    )
