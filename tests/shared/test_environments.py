"""Fits work however Python is started, and compiled code never goes stale."""

import os
import subprocess
import sys

import pytest


def run(*arguments, **options):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result


def test_a_script_without_a_main_guard_under_spawn(tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing; multiprocessing.set_start_method('spawn', force=True)\n"
        "import bayes_edu as be, bayes_edu.checks.runner as runner\n"
        "runner._WORKERS_PAY_SECONDS = 0\n"
        "scores = be.datasets.school_scores(20, 6, 0.7)\n"
        "model = be.InteractionFactorAnalysis(scores, rank=0, family='normal')\n"
        "fit = model.fit(cores=2, random_seed=1, progressbar=False)\n"
        "check = model.check_recovery(fit, 6, cores=2, random_seed=1, progressbar=False)\n"
        "print(fit.diagnostics.converged, check.failed)\n"
    )
    result = run(tmp_path / "script.py")
    assert (result.stdout, result.stderr) == ("True 0\n", "")


def test_an_edit_to_an_imported_kernel_recompiles_and_nothing_is_written_beside_it(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    header = "from bayes_edu.kernels.compile import kernel\n"
    (source / "outer.py").write_text(
        header + "from inner import value\n@kernel\ndef call(): return value()\nprint(call())"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    inner = header + "from constants import NUMBER\n@kernel\ndef value(): return NUMBER + {}\n"
    for constant, number in ((0, 1), (0, 2), (5, 2)):
        (source / "constants.py").write_text(f"NUMBER = {constant}\n")
        (source / "inner.py").write_text(inner.format(number))
        assert run("-B", source / "outer.py", env=environment).stdout == f"{constant + number}\n"
    assert len(list(source.iterdir())) == 3


@pytest.fixture
def script(tmp_path):
    (tmp_path / "source").mkdir()
    (path := tmp_path / "source" / "script.py").write_text(
        "from bayes_edu.kernels.compile import kernel\n@kernel\ndef one(): return 1\nprint(one())"
    )
    return path


@pytest.mark.parametrize(("suffix", "kept"), [("nbi", 0), ("nbc", 300)])
def test_a_truncated_cache_file_is_replaced(script, tmp_path, suffix, kept):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    run(script, env=environment)
    (file,) = (tmp_path / "cache").rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:kept])
    assert run(script, env=environment).stdout == "1\n"
    assert file.stat().st_size > kept


def test_without_a_writable_cache_kernels_run_and_write_nothing(script, tmp_path):
    blocked = {name: str(script / "cache") for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    assert run(script, env=os.environ | blocked).stdout == "1\n"
    assert set(tmp_path.rglob("*")) == {script.parent, script}


def test_thread_pools_that_load_after_a_first_fit_are_limited():
    code = (
        "from bayes_edu.inference.quiet import one_blas_thread\n"
        "with one_blas_thread(): pass\n"
        "import sklearn.cluster, threadpoolctl\n"
        "with one_blas_thread(): pools = threadpoolctl.threadpool_info()\n"
        "print(sorted({(pool['user_api'], pool['num_threads']) for pool in pools}))"
    )
    result = run("-c", code, env=os.environ | {"OMP_NUM_THREADS": "2"})
    assert result.stdout == "[('blas', 1), ('openmp', 1)]\n"


def test_a_seed_gives_the_same_draws_from_a_fresh_and_from_a_cached_sampler(tmp_path):
    code = (
        "from bayes_edu.models.elastic_net.example import example\n"
        "fit = example().plausible_value(0).fit(random_seed=1, progressbar=False)\n"
        "print(fit.raw['penalty'].values.tolist())"
    )
    # Bounds checks would stop sums from being reordered, which is what could differ.
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_BOUNDSCHECK": "0"}
    fresh, cached = (run("-c", code, env=environment).stdout.split() for _ in range(2))
    assert len(fresh) == 4000
    assert fresh == cached


def test_the_command_line_prints_a_verdict_and_writes_a_report(tmp_path):
    result = run("-m", "bayes_edu", "cca", "--out", tmp_path / "reports")
    assert "Converged" in result.stdout
    assert "Warning" not in result.stderr
    assert "<h2>Methods</h2>" in (tmp_path / "reports" / "cca.html").read_text(encoding="utf-8")
