"""The look of every plot. A plot is returned, never shown, and carries its numbers."""

import warnings
from collections.abc import Callable
from functools import wraps
from io import BytesIO
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from bayes_edu.output.export import exportable
from bayes_edu.output.fonts import FONT, choose_fonts

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9",
)  # fmt: skip
GREY = "#777777"
DIVERGING = "RdBu_r"
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.family": FONT,
    "font.size": 9,
    "legend.frameon": False,
}


def _without_glyph_warnings[**P, R](method: Callable[P, R]) -> Callable[P, R]:
    """Matplotlib warns of each missing letter; ``choose_fonts`` has said it once."""

    @wraps(method)
    def quietly(*args: P.args, **kwargs: P.kwargs) -> R:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from")
            return method(*args, **kwargs)

    return quietly


class Plot(Figure):
    """A Matplotlib figure with its numbers in ``table``. As a cell's value it shows itself."""

    table: pd.DataFrame
    draw = _without_glyph_warnings(Figure.draw)
    get_tightbbox = _without_glyph_warnings(Figure.get_tightbbox)

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def styled[**P, R](draw: Callable[P, R]) -> Callable[P, R]:
    """Draw in the library's style, leaving the user's own settings alone."""

    @wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> R:
        with mpl.rc_context(_STYLE):
            drawn = draw(*args, **kwargs)
        if isinstance(drawn, Figure):
            choose_fonts(drawn)
        return drawn

    return in_style


def new_plot(
    table: pd.DataFrame, panels: int = 1, columns: int = 3, size: tuple[float, float] = (4.2, 3.2)
) -> tuple[Plot, list[Axes]]:
    """Start a figure of ``panels`` axes, each of ``size`` inches, for the numbers in ``table``."""
    columns = min(columns, panels)
    rows = -(-panels // columns)
    plot = Plot(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    plot.table = exportable(table)
    return plot, [plot.add_subplot(rows, columns, place + 1) for place in range(panels)]


def plain(label: Any, width: int = 60) -> str:
    """Make a user's label safe to draw: never read as mathematics, and of bounded length."""
    text = str(label)
    return (text if len(text) <= width else text[: width - 1] + "…").replace("$", r"\$")


def draw_forest(axes: Axes, table: pd.DataFrame, reference: float | None = None) -> None:
    """Draw each row's ``mean`` and its interval, top down, beside the row's label."""
    rows = np.arange(len(table))
    axes.hlines(rows, table["lower"], table["upper"], color=BLUE)
    axes.plot(table["mean"], rows, "o", color=BLUE, markersize=4)
    axes.set_yticks(rows, [plain(label) for label in table.index])
    axes.set_ylim(len(table) - 0.5, -0.5)
    if reference is not None:
        axes.axvline(reference, color=GREY, linewidth=0.8, zorder=0)


@styled
def forest(table: pd.DataFrame, label: str, reference: float | None = None) -> Plot:
    """Plot rows of ``mean``, ``lower`` and ``upper``, on a page that grows with their number."""
    plot, (axes,) = new_plot(table, size=(7, 1 + 0.2 * len(table)))
    draw_forest(axes, table, reference)
    axes.set_xlabel(plain(label, 100))
    return plot
