import textwrap

import pytest
from shared_lab.jobs import Job
from shared_lab.rack import RackBoard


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
    jobs = []

    def start(source, *arguments):
        file = pytester.path / f"job_{len(jobs)}.py"
        file.write_text("import os, time, pytest\nfrom pathlib import Path\n" + textwrap.dedent(source))
        jobs.append(Job(file, *arguments))
        return jobs[-1]

    yield start
    for job in jobs:
        job.close()
