"""benchmarks/lab.py, small and seeded."""

import json
import subprocess
import sys
from pathlib import Path

from support.servers import program

BENCHMARK = Path(__file__).parents[2] / "benchmarks/lab.py"


def chaos(*arguments):
    program("dropbear")
    done = subprocess.run([sys.executable, BENCHMARK, "chaos", "--deadline=180", *arguments], capture_output=True)
    assert done.stdout, done.stderr.decode()
    return done.returncode, json.loads(done.stdout)


def test_killed_jobs_and_boards_leave_no_overlap_stuck_lock_or_missing_result():
    status, figures = chaos("--seed=3", "--jobs=3", "--boards=2", "--tests=24", "--job-kills=1", "--board-kills=2")
    assert status == 0, figures
    assert (figures["jobs killed"], figures["boards killed"], figures["results of surviving jobs"]) == (1, 2, 24)


def test_the_benchmark_notices_overlapping_use():
    status, figures = chaos("--no-lock", "--jobs=2", "--boards=1", "--tests=30", "--job-kills=0", "--board-kills=0")
    assert (status, figures["faults"]["overlapping uses"] > 0) == (1, True)
