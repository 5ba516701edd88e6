import os
from pathlib import Path

import pytest

# Numba reads this on import. A bad index in any kernel then raises, in every test.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which are not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("BAYES_EDU_DATA", default))
    if not folder.is_dir():
        pytest.skip(f"no real data at {folder}; set BAYES_EDU_DATA")
    return folder


# Each process compiles the samplers that it runs, so a model's tests keep to one of the two.
_SECOND_PROCESS = ("cca", "latent_block", "stratification", "tests/blocks")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if not (item.get_closest_marker("slow") or item.get_closest_marker("docs")):
            second = any(word in item.nodeid for word in _SECOND_PROCESS)
            item.add_marker(pytest.mark.xdist_group("second" if second else "first"))
