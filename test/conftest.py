import os

import pytest

# The tests run side by side, so the peers' own pools would only fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("BENDAY_VERIFY", "1")
# Each test compiles for itself, and leaves the user's cache alone.
os.environ["BENDAY_CACHE_BYTES"] = "0"
pytest.register_assert_rewrite("support", "recurrent_reference")


@pytest.fixture(scope="session")
def shared():
    """The folder of real models, which are not ours to keep in the repository."""
    from benchmark.real_models import SHARED

    if not SHARED.is_dir():
        pytest.skip(f"{SHARED} is absent; point BENDAY_SHARED at the shared folder")
    return SHARED


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    """Every test starts in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)


def pytest_addoption(parser):
    parser.addoption(
        "--packaging", action="store_true", help="run only the slow tests of wheels and installs"
    )


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        return bool(item.get_closest_marker("packaging")) == config.getoption("packaging")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
