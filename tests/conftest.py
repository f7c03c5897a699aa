import gc
import os
import sys
from pathlib import Path

import pytest

# Set before anything imports wandb: by default it reports errors and probes a cloud metadata address.
LOOPBACK = "http://127.0.0.1:9"
os.environ.update(
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    WANDB__DISABLE_STATS="true",
    WANDB__DISABLE_META="true",
    WANDB__DISABLE_MACHINE_INFO="true",
    WANDB__DISABLE_VIEWER="true",
    WANDB_BASE_URL=LOOPBACK,
    WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL=LOOPBACK,
    # The tests are small and run side by side, so more threads only contend.
    OMP_NUM_THREADS="1",
)
if "LIGHTNING_FAIR_DATA" in os.environ:
    os.environ["LIGHTNING_FAIR_DATA"] = str(Path(os.environ["LIGHTNING_FAIR_DATA"]).resolve())


@pytest.fixture(scope="session", autouse=True)
def nothing_is_kept_in_the_home_folder(tmp_path_factory):
    os.environ["LIGHTNING_FAIR_STATE"] = str(tmp_path_factory.mktemp("state"))
    for name in ("CACHE", "CONFIG", "DATA", "ARTIFACT"):
        os.environ[f"WANDB_{name}_DIR"] = str(tmp_path_factory.mktemp(f"wandb_{name}"))


@pytest.fixture(autouse=True)
def wandb_service_ends_with_its_test():
    """The service keeps the working folder that it started in, and would lose the runs of a test in another."""
    yield
    if wandb := sys.modules.get("wandb"):
        wandb.teardown()


@pytest.fixture(scope="session")
def real_data():
    """The folder with the real Adult and LSAT files. Tests never download them."""
    folder = Path(os.environ.get("LIGHTNING_FAIR_DATA", "no-folder-given"))
    names = ["adult/adult.data", "adult/adult.test", "lsat/bar_pass_prediction.csv"]
    if not all((folder / name).is_file() for name in names):
        pytest.skip("LIGHTNING_FAIR_DATA does not name a folder with the Adult and LSAT files")
    return folder


def pytest_collection_modifyitems(items):
    """The longest files go first, or one process would end alone with them."""
    items.sort(key=lambda item: item.path.name not in ("test_shipped_configs.py", "test_docs.py"))
    # Every later collection of garbage would walk all that has been imported.
    gc.freeze()


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would skip, as CI does")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _failed_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _failed_if_skipped((yield), collector.config)


def _failed_if_skipped(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"No test may skip here: {report.longrepr}"
    return report
