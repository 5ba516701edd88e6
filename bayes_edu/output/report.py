"""One self-contained HTML page about a fit."""

from base64 import b64encode
from importlib.metadata import version
from io import BytesIO
from os import PathLike
from typing import TYPE_CHECKING, Any

import jinja2

from bayes_edu.inference.diagnostics import MAX_RHAT, MIN_ESS
from bayes_edu.output.atomic import write_whole
from bayes_edu.output.figures import Plot
from bayes_edu.output.tables import number

if TYPE_CHECKING:
    from bayes_edu.fit import Fit

_REFERENCES = (
    "Abril-Pla et al. (2023), for PyMC; Kumar et al. (2019), for ArviZ.",
    "Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), for R-hat and effective sample size.",
)


def _image(plot: Plot) -> str:
    image = BytesIO()
    plot.savefig(image, format="png", dpi=110, metadata={"Software": None})
    return "data:image/png;base64," + b64encode(image.getvalue()).decode()


def _cell(value: Any, column: Any = None) -> str:
    if isinstance(value, float):
        return "" if value != value else number(value, column)
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    return {True: "yes", False: "no"}[value] if isinstance(value, bool) else str(value)


def _sampling(fit: "Fit") -> str:
    settings, sweeps = fit.settings, fit.diagnostics.sweeps_per_draw
    sampler = (
        f"a Markov chain sampler tuned to this model, keeping one draw in {sweeps}"
        if sweeps
        else "the No-U-Turn sampler"
    )
    software = ", ".join(f"{name} {version(name)}" for name in ("bayes_edu", "PyMC", "ArviZ"))
    return (
        f"The posterior was sampled by {sampler}: {fit.diagnostics.draws:,} draws from "
        f"{settings.chains} chains, with seed {settings.seed}. Convergence required a "
        f"rank-normalized R-hat of at most {MAX_RHAT} and bulk and tail effective sample sizes "
        f"of at least {MIN_ESS}. This report was written by {software}."
    )


def write_report(fit: "Fit", path: str | PathLike[str], include_people: bool) -> None:
    """Write the page. See ``Fit.report``."""
    write_whole(path, lambda: [_page(fit, include_people).encode()])


def _page(fit: "Fit", include_people: bool) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bayes_edu.output", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"image": _image, "cell": _cell}
    summary = fit.summary()
    intervals, *findings, _ = summary.attrs["notes"]
    refit = findings.pop(0) if fit.faults else ""
    meanings = [fit.model.plain_names.get(str(row).partition("[")[0], "") for row in summary.index]
    return templates.get_template("report.html").render(
        model=fit.model,
        diagnostics=fit.diagnostics,
        summary=summary,
        meanings=meanings,
        intervals=intervals,
        findings=findings,
        refit=refit,
        tables=fit._tables(),
        figures=fit._figures(),
        ppc=fit.ppc(),
        people=fit._people() if include_people else {},
        methods=f"{fit.model._methods()} {_sampling(fit)}",
        references=(*fit.model.references, *_REFERENCES),
    )
