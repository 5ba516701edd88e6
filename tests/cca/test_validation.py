"""Long runs behind the figures in models/cca.md."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from bayes_edu.checks.runner import run_replicates
from bayes_edu.models.cca.canonical import matrix_pairs
from benchmarks.cca import default_fit, model, ratings

pytestmark = pytest.mark.slow
QUIET = {"random_seed": 1, "progressbar": False, "cores": 1}


def study(measure, count, design, options, **sampling):
    """Return ``measure(fit, forms)`` for each of ``count`` simulated tables."""

    def task(replicate):
        forms = be.datasets.course_evaluations(**design, random_seed=replicate.rng)
        return measure(replicate.fit(model(forms, **options)), forms)

    done = run_replicates(task, count, QUIET | {"chains": 2, "max_sweeps": 3} | sampling, "")
    assert not done.errors
    return np.array(list(done.results.values()))


def first_correlation(fit, forms):
    posterior = float(fit.idata.posterior["canonical_correlation"].sel(dimension=1).mean())
    return fit.dimensions().idxmax(), posterior, matrix_pairs(forms.corr().to_numpy(), 8)[0][0]


def test_unrelated_sets_share_no_dimension():
    found = study(first_correlation, 100, {"forms": 69, "correlations": [], "cutpoints": None}, {})
    print(f"\nnone in {np.mean(found[:, 0] == 0):.0%}; mean estimates {found[:, 1:].mean(axis=0)}")
    assert np.mean(found[:, 0] == 0) >= 0.9


def test_a_link_is_found_and_estimated_better_than_classically():
    found = study(first_correlation, 100, {"forms": 69, "cutpoints": None}, {})
    ours, classical = np.sqrt(np.mean((found[:, 1:] - 0.75) ** 2, axis=0))
    counts = np.bincount(found[:, 0].astype(int))
    print(f"\ndimensions {counts}; RMSE {ours:.4f}, classical {classical:.4f}")
    print("mean |error|", abs(found[:, 1:] - 0.75).mean(axis=0), "mean", found[:, 1:].mean(axis=0))
    assert np.mean(found[:, 0] > 0) >= 0.95
    assert ours < classical


def test_selection_finds_the_true_items():
    def f1(fit, forms):
        true, selection = {*forms.columns[:3], *forms.columns[8:10]}, fit.select()
        weights = fit.classical().weights["sparse"]
        found = {*selection.x, *selection.y}, set(weights.index[weights != 0])
        return [2 * len(true & items) / (len(true) + len(items)) for items in found]

    scores = study(f1, 30, {"forms": 200, "cutpoints": None}, {"prior": "sparse"}).mean(axis=0)
    print(f"\nF1 {scores[0]:.3f}; penalized matrix decomposition {scores[1]:.3f}")
    assert scores[0] >= 0.85


def test_the_ordinal_model_recovers_the_latent_correlation():
    errors = {}
    for likelihood in ("ordinal", "normal"):
        options = {"likelihood": likelihood, "careless": False}
        found = study(first_correlation, 20, {"forms": 2000}, options, chains=1, draws=150)
        errors[likelihood] = error = found[:, 1] - 0.75
        print(f"\n{likelihood}: bias {error.mean():.4f}, mean |error| {abs(error).mean():.4f}")
    assert abs(errors["ordinal"]).mean() < 0.02
    assert errors["normal"].mean() < -0.02


def turkiye(folder, **options):
    forms, items = pd.read_csv(folder / "turkiye_evaluations.csv"), [f"Q{j}" for j in range(1, 29)]
    return be.ProbabilisticCCA(forms, items[:12], items[12:], **options)


def test_turkiye_classical_values(real_data):
    found = turkiye(real_data).classical().tests["correlation"]
    np.testing.assert_allclose(found[:4], [0.9231, 0.4854, 0.2026, 0.1711], atol=5e-5)
    dropped = turkiye(real_data, drop_uniform=True)
    assert dropped.data_summary.table.loc["Forms dropped", "count"] == 2985
    found = dropped.classical().tests["correlation"]
    np.testing.assert_allclose(found[:3], [0.795, 0.413, 0.195], atol=5e-4)


@pytest.mark.parametrize("likelihood", ["normal", "ordinal"])
def test_turkiye_converges_and_reproduces_its_uniform_forms(real_data, likelihood):
    fit = turkiye(real_data, likelihood=likelihood).fit(**QUIET)
    print("\n", fit.summary().head(4), fit.diagnostics, fit.diagnostics.sweeps_per_draw)
    print(fit.dimensions().round(2).to_dict(), fit.diagnostics.table.nsmallest(5, "ess"))
    uniform = fit.ppc(100).table.loc["share of uniform forms"]
    print(uniform)
    assert fit.diagnostics.converged
    assert uniform["observed"] == pytest.approx(2985 / 5820)
    assert not uniform["misfit"]


def strongest(fit):
    return fit.correlations()["mean"].iloc[0]


@pytest.mark.parametrize(
    ("careless", "halo", "limit"),
    [(0.1, 0.5, 0.03), (0.5, 0.5, 0.03), (0, 0.85, 0.02)],
)
def test_the_correlation_is_that_of_the_sincere_forms(careless, halo, limit):
    errors = []
    for seed in range(20):
        forms = ratings(seed, careless=careless, link=0.6, halo=halo)
        fit = default_fit(forms, seed)
        sincere = default_fit(forms[~forms["careless"]], seed, careless=False)
        share = float(fit.idata.posterior["careless_share"].mean())
        errors.append((strongest(fit) - strongest(sincere), share - forms["careless"].mean()))
    bias, size = np.mean(errors, axis=0), np.abs(errors).mean(axis=0)
    print(f"\n{careless=}, {halo=}: correlation and share err by {bias}, absolutely by {size}")
    assert size[0] < limit
    assert size[1] < 0.02


LAVAAN = """
forms <- read.csv("forms.csv"); items <- setdiff(names(forms), "course")
pairs <- combn(items, 2, paste, collapse = " ~~ ")
model <- paste(c("level: 1", pairs, "level: 2", pairs), collapse = "\\n")
found <- lavaan::lavInspect(lavaan::sem(model, forms, cluster = "course"), "implied")
for (level in 1:2) write.csv(found[[level]]$cov[items, items], paste0(level, ".csv"))
"""


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with lavaan")
def test_the_two_covariances_are_lavaans(tmp_path):
    rng = np.random.default_rng(0)
    forms = be.datasets.course_evaluations(12_000, 3, 2, cutpoints=None, missing=0)
    course = rng.integers(600, size=len(forms))
    effects = be.datasets.course_evaluations(600, 3, 2, [0.5], None, random_seed=1).to_numpy()
    forms = (forms + effects[course] * [0.3, 0.5, 0.7, 0.4, 0.6]).assign(course=course)
    forms.to_csv(tmp_path / "forms.csv", index=False)
    (tmp_path / "fit.R").write_text(LAVAAN)
    subprocess.run(["Rscript", "fit.R"], cwd=tmp_path, check=True)
    fit = default_fit(forms, 1, groups="course")
    assert fit.diagnostics.converged
    for number, (level, units) in enumerate({"within": 11_400, "between": 600}.items(), 1):
        theirs = pd.read_csv(tmp_path / f"{number}.csv", index_col=0).to_numpy()
        sds = np.sqrt(theirs.diagonal())
        gap = np.abs((fit.covariance(level).to_numpy() - theirs) / np.outer(sds, sds)).max()
        print(f"\n{level}: the largest difference is {gap:.4f} of the product of the SDs")
        # lavaan's cross block has full rank, and so keeps sampling noise that ours leaves out.
        assert gap < 2 / np.sqrt(units)
