"""Many jobs on few boards: is every board used by one at a time, and does a pool scale?

    python benchmarks/lab.py chaos      # jobs and boards are killed at random
    python benchmarks/lab.py scaling    # one board against four

The boards are simulated, each behind its own Dropbear server on 127.0.0.1, with a real lock.
Needs the test suite's system packages. Exits with 1 if a target is missed.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from shared_lab.rack import RackBoard

# Each attempt signs its board's log again and again. With one user at a time, its lines stand together.
CHAOS_TESTS = """
import os, uuid
import pytest
from pytest_imxnpu import KNOWN_GOOD_INPUTS, KNOWN_GOOD_MODEL

@pytest.mark.parametrize("number", range(int(os.environ["TESTS"])))
def test_it(board, converted_model, number):
    sign = f"echo {uuid.uuid4().hex} >> $IMXNPU_SYSROOT/users"
    board.run(f"{sign}; sleep 0.1; {sign}")
    assert converted_model(KNOWN_GOOD_MODEL).run(KNOWN_GOOD_INPUTS).outputs
    board.run(f"{sign}; sleep 0.1; {sign}")
"""
SCALING_TESTS = """
import os
import pytest
from pytest_imxnpu import KNOWN_GOOD_INPUTS, KNOWN_GOOD_MODEL

@pytest.mark.parametrize("number", range(int(os.environ["TESTS"])))
def test_it(converted_model, number):
    assert len(converted_model(KNOWN_GOOD_MODEL).run(KNOWN_GOOD_INPUTS).outputs) == 16
"""
SPEED_UP = 3.5


@contextlib.contextmanager
def rack(folder, count, source, *, latency_ms, lock=True):
    """Boards, with their inventory and the tests beside it. Without `lock`, each user locks a folder of its own."""
    with contextlib.ExitStack() as cleanup:
        boards, entries = [], {}
        (folder / "unused.so").touch()
        for number in range(count):
            boards.append(RackBoard(folder / f"board-{number}", folder / "unused.so"))
            cleanup.callback(boards[-1].remove)
            entries[f"evk-{number}"] = boards[-1].entry(
                simulate={"latency_ms": latency_ms, "realtime": True},
                timeouts={"connect": 20, "queue": 600},
                lock_dir=None if lock else "/proc/self/fdinfo",
            )
        (folder / "boards.yaml").write_text(json.dumps({"boards": entries}, default=str))
        (folder / "test_it.py").write_text(source)
        yield boards


@contextlib.contextmanager
def job(folder, name, tests, *arguments):
    env = {**os.environ, "TESTS": str(tests), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    options = ["-p", "imxnpu", "-p", "no:cacheprovider", "--npu-boards=boards.yaml", f"--npu-json={name}.json"]
    with (folder / f"{name}.log").open("w") as log:
        command = [sys.executable, "-m", "pytest", *options, *arguments]
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def results_of(folder, name):
    return json.loads((folder / f"{name}.json").read_text())["results"]


def signatures(board):
    log = board.image.root / "users"
    return log.read_text().split() if log.exists() else []


def overlaps(board):
    """How many attempts had another's lines among their own."""
    stretches = Counter(signature for signature, _ in itertools.groupby(signatures(board)))
    return sum(count > 1 for count in stretches.values())


def chaos(folder, *, seed, jobs, boards, tests, job_kills, board_kills, deadline, lock=True):
    """The surviving jobs run `tests` tests between them. A new job takes the place of each one killed."""
    rng, each = random.Random(seed), -(-tests // jobs)
    # Accidents come after so many attempts have begun, and not at set times, so that any machine meets them all.
    moments = sorted(rng.sample(range(1, tests * 3 // 4), job_kills + board_kills))
    accidents = list(zip(moments, rng.sample(["job"] * job_kills + ["board"] * board_kills, len(moments)), strict=True))
    began, names = time.monotonic(), (f"job-{number}" for number in itertools.count())
    with rack(folder, boards, CHAOS_TESTS, latency_ms=1, lock=lock) as evks, contextlib.ExitStack() as cleanup:
        alive, boots, struck = {}, {}, Counter()

        def start_job():
            name = next(names)
            alive[name] = cleanup.enter_context(job(folder, name, each, "--board=imx8mp"))

        for _ in range(jobs):
            start_job()
        while running := [name for name, process in alive.items() if process.poll() is None]:
            if time.monotonic() - began > deadline:
                break
            begun = sum(len(set(signatures(evk))) for evk in evks)
            powered = [evk for evk in evks if evk not in boots]
            if accidents and accidents[0][0] <= begun and powered:
                kind = accidents.pop(0)[1]
                struck[kind] += 1
                if kind == "job":
                    alive.pop(rng.choice(running)).kill()
                    start_job()
                else:
                    (evk := rng.choice(powered)).power_off()
                    boots[evk] = time.monotonic() + rng.uniform(0.5, 3)
            for evk in [evk for evk, moment in boots.items() if moment < time.monotonic()]:
                del boots[evk]
                evk.power_on()
            time.sleep(0.05)
        settled = time.monotonic() + 10
        while any(evk.image.locked() or evk.image.processes() for evk in evks) and time.monotonic() < settled:
            time.sleep(0.1)
        records = {name: results_of(folder, name) for name in alive}
        results = [result for record in records.values() for result in record]
        failed = [result for result in results if result["outcome"] != "passed"]
        return {
            "seconds": round(time.monotonic() - began),
            "jobs killed": struck["job"],
            "boards killed": struck["board"],
            "results of surviving jobs": len(results),
            "retried": sum(bool(result["attempts"]) for result in results),
            "lost twice": sum(map(lost_twice, failed)),
            "by board": dict(sorted(Counter(result["board"]["name"] for result in results).items())),
            "faults": {
                "overlapping uses": sum(map(overlaps, evks)),
                "stuck locks": sum(evk.image.locked() for evk in evks),
                "stuck jobs": len(running),
                "missing results": sum(each - len({result["test"] for result in r}) for r in records.values()),
                "other failures": sum(not lost_twice(result) for result in failed),
            },
        }


def lost_twice(result):
    return bool(result["attempts"]) and any(finding["code"] == "board-lost" for finding in result["findings"])


def scaling(folder, *, tests, latency_ms):
    """Whole commands are timed, with the start of pytest, its workers and the connections."""
    seconds = {}
    with rack(folder, 4, SCALING_TESTS, latency_ms=latency_ms):
        for name, arguments in (("one", ["--board=evk-0"]), ("four", ["--board=imx8mp", "-p", "xdist", "-nauto"])):
            began = time.monotonic()
            with job(folder, name, tests, *arguments) as process:
                if process.wait(timeout=300 + tests * latency_ms * 16 / 500):
                    sys.exit((folder / f"{name}.log").read_text())
            seconds[name] = time.monotonic() - began
    return {
        "seconds on one board": round(seconds["one"], 1),
        "seconds on four": round(seconds["four"], 1),
        "speed-up": round(seconds["one"] / seconds["four"], 2),
        "by board": dict(sorted(Counter(result["board"]["name"] for result in results_of(folder, "four")).items())),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    defaults = {
        chaos: {"seed": 1, "jobs": 8, "boards": 3, "tests": 500, "job_kills": 6, "board_kills": 12, "deadline": 1200},
        scaling: {"tests": 80, "latency_ms": 250},
    }
    for function, options in defaults.items():
        command = commands.add_parser(function.__name__, help=function.__doc__)
        command.set_defaults(function=function)
        for name, value in options.items():
            command.add_argument(f"--{name.replace('_', '-')}", type=int, default=value, help=f"default: {value}")
        command.add_argument("--keep", type=Path, help="a new folder for the jobs' logs and records")
    commands.choices["chaos"].add_argument(
        "--no-lock", dest="lock", action="store_false", help="show that overlapping use is noticed"
    )
    options = vars(parser.parse_args())
    function, keep, _ = (options.pop(name) for name in ("function", "keep", "command"))
    if keep:
        keep.mkdir(parents=True)
    with contextlib.nullcontext(keep) if keep else tempfile.TemporaryDirectory() as folder:
        figures = function(Path(folder).absolute(), **options)
    print(json.dumps(figures, indent=2))
    return int(any(figures["faults"].values()) if function is chaos else figures["speed-up"] < SPEED_UP)


if __name__ == "__main__":
    sys.exit(main())
