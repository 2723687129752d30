import gc
import importlib
import json
import os
import pkgutil
import textwrap
from pathlib import Path

import pytest

import pytest_imxnpu
from pytest_imxnpu._internal import cli

pytest_plugins = ["support.fixtures"]

PRELUDE = """\
import numpy as np
import pytest
from pytest_imxnpu import KNOWN_GOOD_INPUTS as PICTURES, KNOWN_GOOD_MODEL as MODEL
from pytest_imxnpu import assert_delegated, assert_latency, assert_parity
"""
_OTHER_PLUGINS_OFF = ("-p", "no:labgrid", "-p", "no:cacheprovider")

# pytester forgets modules first imported during an inner run, and compiled ones cannot be imported twice.
for _module in pkgutil.walk_packages(pytest_imxnpu.__path__, "pytest_imxnpu."):
    importlib.import_module(_module.name)
for _name in ("numpy.random", "numpy.ma", "numpy.fft"):
    importlib.import_module(_name)
importlib.import_module("PIL.Image").init()


def pytest_collection_finish():
    gc.freeze()  # Each inner run ends with a full collection, which need not look at all these modules again.


@pytest.fixture(scope="session")
def test_data():
    """The folder that holds `corpus/` and `logs/`, which the project does not ship."""
    folder = os.environ.get("IMXNPU_TEST_DATA")
    if not folder:
        pytest.skip("IMXNPU_TEST_DATA does not name the folder of real models and logs")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def corpus(test_data):
    return test_data / "corpus"


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    """No test sees the developer's inventory, cache, SSH agent or CI settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CI", "IMXNPU_BOARDS", "SSH_AUTH_SOCK"):
            patch.delenv(name, raising=False)
        patch.setenv("PYTEST_ADDOPTS", "-p no:hypothesispytest -p no:anyio")  # Slow to load, for each inner run.
        # xdist's workers share one cache, as they do for users.
        base = tmp_path_factory.getbasetemp()
        patch.setenv("IMXNPU_CACHE", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so there a skip means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("IMXNPU_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Not allowed to skip here. {report.longrepr[2]}"
    return report


@pytest.fixture
def pytester(pytester):
    """Python would take a file that a test rewrites within a second, at the same length, for the one it has cached."""
    (pytester.path / "__pycache__").touch()
    return pytester


@pytest.fixture
def run_tests(pytester):
    """Run a test file through the plugin, in this process. Gives pytester's result, plus the JSON `record`."""

    def run(source, *arguments):
        pytester.makepyfile(test_user=PRELUDE + textwrap.dedent(source))
        record = pytester.path / "record.json"
        result = pytester.runpytest_inprocess(f"--npu-json={record}", *_OTHER_PLUGINS_OFF, *arguments)
        result.record = json.loads(record.read_text())["results"] if record.exists() else None
        result.codes = [f["code"] for r in result.record or () for f in r["findings"] if f["severity"] == "error"]
        return result

    return run


@pytest.fixture
def imxnpu(pytester, capfd):
    """Run the command in this process, in an empty folder."""

    def run(*arguments):
        capfd.readouterr()
        try:
            status = cli.main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return pytest.RunResult(status, *(text.splitlines() for text in capfd.readouterr()), duration=0)

    return run
