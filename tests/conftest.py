import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the tests already run one process on each core
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres():
    from lumamark_calibration.bench.records.postgres import find_programs, running_postgres

    if find_programs() is None:
        pytest.skip("needs PostgreSQL's server: Debian's package postgresql")
    with running_postgres() as server:
        yield server


def pytest_collection_modifyitems(items):
    """Workers take whole files in this order. A long one that came last would leave the other cores idle."""
    items.sort(key=lambda item: not item.nodeid.startswith(("tests/arm", "tests/deploy", "tests/test_docs")))


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that skips, unless it needs a GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _fail_on_skip(item, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_on_skip(collector, (yield))


def _fail_on_skip(node, report):
    if report.skipped and node.config.getoption("--no-skips") and not node.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which --no-skips forbids: {report.longrepr}"
    return report
