import errno
import os
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
import xarray as xr

import bayes_edu as be


@pytest.fixture(scope="module")
def fit():
    scores = be.datasets.school_scores(20, 6, 0.7)
    return be.InteractionFactorAnalysis(scores, rank=0, family="normal").fit(
        random_seed=1, progressbar=False
    )


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_truncated_file_is_refused(path):
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(be.DataError, match="cut short"):
        be.load(path)


def test_other_files_are_refused(tmp_path):
    xr.Dataset({"x": ("n", [1])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(be.DataError, match="not a fit"):
        be.load(tmp_path / "other.nc")
    with pytest.raises(be.DataError, match="no file"):
        be.load(tmp_path / "absent.nc")


def test_a_newer_format_is_refused(path):
    with h5py.File(path, "r+") as file:
        file.attrs["bayes_edu_format"] = 3
    with pytest.raises(be.DataError, match=r"format 3.*Upgrade"):
        be.load(path)


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file(fit, path, monkeypatch, failure):
    def fail_once_written(descriptor):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail_once_written)
    with pytest.raises(failure):
        fit.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_over_a_loaded_private_file_keeps_it_private(path):
    path.chmod(0o600)
    mode = path.stat().st_mode
    be.load(path).save(path)
    assert path.stat().st_mode == mode


def test_fits_of_different_outcomes_are_not_compared(fit):
    other = fit.model.simulate(fit, 1).model.fit(random_seed=1, progressbar=False)
    with pytest.raises(be.DataError, match="different outcomes"):
        be.compare({"a": fit, "b": other})


def test_a_full_disk_raises_and_keeps_the_fit(path):
    pytest.importorskip("resource")
    script = f"""
import resource, signal, bayes_edu as be
fit = be.load({str(path)!r})
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for size in (0, 5_000, 300_000):  # a limit on file size fails a write as a full disk does
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    try:
        fit.save({str(path)!r})
    except OSError as error:
        print(error.errno, error.filename)
print(fit.raw.sizes["draw"])
"""
    before = path.read_bytes()
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == [f"{errno.EFBIG} {path}"] * 3 + ["1000"]
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(
    not Path("/sys/kernel").is_dir(), reason="needs a folder that root cannot write"
)
def test_a_read_only_folder_is_named_by_the_users_path(fit):
    with pytest.raises(OSError, match=r"'/sys/kernel/fit\.nc'$"):
        fit.save("/sys/kernel/fit.nc")


def test_a_file_is_made_in_its_own_folder_and_so_inherits_its_permissions(fit, path, monkeypatch):
    moves, replace = [], os.replace
    monkeypatch.setattr(os, "replace", lambda old, new: (moves.append(old), replace(old, new)))
    fit.save(saved := path.with_name("new.nc"))
    assert [Path(old).parent for old in moves] == [path.parent.resolve()]
    (plain := path.with_name("plain")).touch()
    assert saved.stat().st_mode == plain.stat().st_mode


@pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")
def test_a_zeroed_block_is_refused(fit, path):
    small = fit.model.fit(draws=50, chains=2, random_seed=1, progressbar=False)
    small.save(path)
    whole = path.read_bytes()
    for start in [*range(0, len(whole) - 4096, 4000), len(whole) - 4096]:
        if any(whole[start : start + 4096]):
            path.write_bytes(whole[:start] + bytes(4096) + whole[start + 4096 :])
            with pytest.raises(be.DataError, match="damaged"):
                be.load(path)


@pytest.mark.parametrize("part", [0.5, 1])
def test_the_formats_own_checksums_guard_the_draws_in_any_reader(path, part):
    with h5py.File(path) as file:
        chunk = file["posterior/noise_sd"].id.get_chunk_info(0)
    with path.open("r+b") as file:
        file.seek(chunk.byte_offset + int((1 - part) * chunk.size))
        file.write(bytes(int(part * chunk.size)))
    with xr.open_datatree(path) as tree, pytest.raises(OSError, match="filter returned failure"):
        tree["posterior"]["noise_sd"].load()
