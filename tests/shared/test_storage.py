import h5py
import pytest
import xarray as xr

import bayes_edu as be


@pytest.fixture(scope="module")
def fit():
    scores = be.datasets.school_scores(20, 6, 0.7)
    return be.InteractionFactorAnalysis(scores, rank=0).fit(random_seed=1, progressbar=False)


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
        file.attrs["bayes_edu_format"] = 2
    with pytest.raises(be.DataError, match=r"format 2.*Upgrade"):
        be.load(path)


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file(fit, path, monkeypatch, failure):
    def write_half(tree, target, **options):
        target.write_bytes(b"half")
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(xr.DataTree, "to_netcdf", write_half)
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
