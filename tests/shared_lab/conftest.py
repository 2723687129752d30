import os
import subprocess
import sys
import textwrap

import pytest
from shared_lab.rack import RackBoard

# A shell that started this suite in the background has made its children ignore SIGINT.
_PYTEST = "import signal, sys, pytest; signal.signal(2, signal.default_int_handler); sys.exit(pytest.main())"


@pytest.fixture
def rack(tmp_path, delegate_library):
    boards = []

    def add():
        boards.append(RackBoard(tmp_path / f"board-{len(boards)}", delegate_library))
        return boards[-1]

    yield add
    for board in boards:
        board.remove()


@pytest.fixture
def evk(rack):
    return rack()


@pytest.fixture
def start_job(pytester):
    """Run a test file in a pytest process of its own, with no other plugins than ours and those named."""
    jobs = []

    def start(source, *arguments):
        file = pytester.path / f"job_{len(jobs)}.py"
        file.write_text("import os, time, pytest\nfrom pathlib import Path\n" + textwrap.dedent(source))
        record = file.with_suffix(".json")
        command = [sys.executable, "-c", _PYTEST, file, f"--npu-json={record}", "-p", "no:cacheprovider", *arguments]
        env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p imxnpu"}
        job = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        job.record = record
        jobs.append(job)
        return job

    yield start
    for job in jobs:
        job.kill()
        job.communicate()
