"""The manual's examples and the notebooks run, and the manual is complete."""

import inspect
import re
import warnings
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import bayes_edu as be
from tests.cases import NAMES, case
from tests.surveys.simulated import write_manual_files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def short(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.docs
@pytest.mark.parametrize("page", PAGES, ids=short)
def test_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    if page.name == "timss.md":
        write_manual_files(tmp_path)
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    if not blocks:
        pytest.skip("no examples")
    with warnings.catch_warnings():
        warnings.simplefilter("error", be.ConvergenceWarning)
        exec(compile("\n".join(blocks), page, "exec"), {})


@pytest.mark.docs
@pytest.mark.parametrize("path", NOTEBOOKS, ids=short)
def test_notebook_runs_without_stray_warnings(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")  # so that ArviZ's plots show, as they do for users
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": path.parent}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    errors = "".join(output.text for output in outputs if output.get("name") == "stderr")
    assert not re.findall(r".*\b(?!Data)\w*Warning.*", errors)
    assert not plots_missing(notebook)


def plots_missing(notebook):
    plotting = [c for c in notebook.cells if c.cell_type == "code" and ".plot" in c.source]
    assert plotting
    return [
        c.source for c in plotting if not any("image/png" in x.get("data", {}) for x in c.outputs)
    ]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=short)
def test_stored_notebook_shows_every_plot(path):
    assert not plots_missing(nbformat.read(path, as_version=4))


@pytest.mark.docs
def test_progress_bars_work_in_a_notebook():
    code = (
        "import bayes_edu as be\n"
        "model = be.InteractionFactorAnalysis(be.datasets.school_scores(30, 8, 0.6), rank=0)\n"
        "model.check_recovery(model.fit(random_seed=1), replicates=2, random_seed=1)"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    shown = str(NotebookClient(notebook, timeout=900).execute())
    assert "widget" in shown
    assert "Warning" not in shown


@pytest.mark.parametrize("page", PAGES, ids=short)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]


def test_every_public_name_is_documented():
    public = [getattr(be, name) for name in be.__all__]
    public += [case(name).model().fit_class for name in NAMES]
    public += [getattr(be.datasets, name) for name in be.datasets.__all__]
    for item in public:
        members = inspect.getmembers(item, callable) if inspect.isclass(item) else []
        for name, member in [(item.__name__, item), *members]:
            if not name.startswith("_") and "bayes_edu" in str(getattr(member, "__module__", "")):
                assert inspect.getdoc(member), f"{item.__name__}.{name}"
