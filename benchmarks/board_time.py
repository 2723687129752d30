"""How much does the plugin add to the board's own work?

    IMXNPU_TEST_DATA=... python benchmarks/board_time.py [photos] [scripts] [calls] [second-run]

The board is a simulated i.MX 8M Plus behind a real SSH server on 127.0.0.1, whose inferences really take 30 ms.
Needs the test suite's system packages. Exits with 1 if a target is missed.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import scripts_by_hand
from loopback import INFERENCE_MS, Table, corpus, delayed, project, write_photos

PHOTOS, PHOTOS_ONE_BY_ONE, ROUND_TRIP_MS, ROUNDS = 500, 50, 20, 3
SMALL, LARGE = "mobilenet_v1_0.25_128_uint8", "mobilenet_v2_1.0_224_uint8"
PARITY = """
from pytest_imxnpu import assert_parity

def test_parity(converted_model):
    assert assert_parity(converted_model({model!r}), "photos").metrics["inputs"] == {count}
"""
# The board is idle between calls, and an echo right after another is quicker. So both sides pause alike.
CALL_ROUNDS, CALLS, CALL_BYTES = 7, 100, 224 * 224 * 3
RUNS = """
import json, pathlib, time
import numpy as np

def test_calls(converted_model):
    model, random, times = converted_model({model!r}), np.random.default_rng(0), []
    for _ in range({count}):
        pixels = random.integers(0, 256, (1, 224, 224, 3), np.uint8)
        began = time.perf_counter()
        model.run(pixels)
        times.append(time.perf_counter() - began)
    pathlib.Path("times.json").write_text(json.dumps(times))
"""
ECHO = f"""
import sys, time
sys.stdout.buffer.write(b"ready")
sys.stdout.flush()
while data := sys.stdin.buffer.read({CALL_BYTES}):
    time.sleep({INFERENCE_MS / 1000})
    sys.stdout.buffer.write(data)
    sys.stdout.flush()
"""
GATE = """
models:
  classifier: {{source: {model}, inputs: photos/0000*, parity: {{}}, delegation: {{}}, latency: {{median_ms: 40}}}}
"""


def model_path(name):
    return corpus() / "models" / f"{name}.tflite"


def against_inferences(table, name, seconds, count=PHOTOS, target=None):
    table.add(name, f"{seconds:.1f} s for {count}", seconds / (count * INFERENCE_MS / 1000), target)


def photos(place, table):
    for name, reference in ((SMALL, "cold caches"), (LARGE, "reference cached")):
        (place.folder / "test_parity.py").write_text(PARITY.format(model=str(model_path(name)), count=PHOTOS))
        if name == LARGE:
            against_inferences(table, f"`pytest`, {name}, cold caches", place.run("test_parity.py"))

        def run(name=name):
            shutil.rmtree(place.board_files, ignore_errors=True)
            if name == SMALL:
                shutil.rmtree(place.cache, ignore_errors=True)
            return place.run("test_parity.py")

        direct = statistics.median(run() for _ in range(ROUNDS))
        against_inferences(table, f"`pytest`, {name}, {reference}", direct, target=1.15)
        with delayed(place.server.port, ROUND_TRIP_MS) as port:
            place.write_inventory(port=port)
            slow = statistics.median(run() for _ in range(ROUNDS))
        place.write_inventory()
        table.add(f"The same with a {ROUND_TRIP_MS} ms round trip", f"{slow:.1f} s", slow / direct, 1.05)


def scripts(place, table):
    files = sorted((place.folder / "photos").iterdir())
    for name in (SMALL, LARGE):
        for title, script, count in (
            ("One `ssh` command per input", scripts_by_hand.ssh_per_input, PHOTOS_ONE_BY_ONE),
            ("A Fabric script, a command per input", scripts_by_hand.fabric_per_input, PHOTOS_ONE_BY_ONE),
            ("Copy all, run, copy back", scripts_by_hand.copy_all_run_copy_back, PHOTOS),
        ):
            against_inferences(table, f"{title}, {name}", script(place, model_path(name), files[:count]), count)


def calls(place, table):
    """The median of paired rounds, as the machine's speed drifts."""
    rounds = sorted((added_ms(place) for _ in range(CALL_ROUNDS)), key=lambda pair: pair[0] / pair[1])
    run, echo = rounds[CALL_ROUNDS // 2]
    table.add("Added by one `model.run` of 150 kB", f"{run:.2f} ms; an echo takes {echo:.2f} ms", run / echo, 1.5)


def added_ms(place):
    """By `model.run`, and by an echo."""
    (place.folder / "test_calls.py").write_text(RUNS.format(model=str(model_path(LARGE)), count=CALLS))
    place.run("test_calls.py")
    times = {"run": json.loads((place.folder / "times.json").read_text()), "echo": []}
    with scripts_by_hand.connect(place) as connection:
        channel = connection.transport.open_session()
        channel.exec_command(f"python3 -c '{ECHO}'")
        incoming, data = channel.makefile("rb"), bytes(CALL_BYTES)
        greeting = b""
        while not greeting.endswith(b"ready"):
            greeting += incoming.read(1)
        for _ in range(CALLS):
            began, missing = time.perf_counter(), CALL_BYTES
            channel.sendall(data)
            while missing:
                missing -= len(channel.recv(missing))
            times["echo"].append(time.perf_counter() - began)
    return [statistics.median(times[side]) * 1000 - INFERENCE_MS for side in ("run", "echo")]


def second_run(place, table):
    """Each of these files is written under another name and then renamed, so making one again changes its inode."""
    place.write_inventory(platform="imx95")  # Its models need converting.
    (place.folder / "release.gate.yaml").write_text(GATE.format(model=model_path(SMALL)))
    kinds = {"conversions": (place.cache, "converted/*/model.tflite"), "uploads": (place.board_files, "*/*.tflite")}
    kinds["reference outputs"] = (place.cache, "references/*")
    for folder in (place.cache, place.board_files):
        shutil.rmtree(folder, ignore_errors=True)
    before = dict.fromkeys(kinds, frozenset())
    for run in ("first", "second"):
        seconds = place.run("release.gate.yaml")
        now = {kind: {(file, file.stat().st_ino) for file in at.glob(glob)} for kind, (at, glob) in kinds.items()}
        made = {kind: len(now[kind] - before[kind]) for kind in kinds}
        table.add(f"A gate's {run} run", f"{seconds:.1f} s; " + ", ".join(f"{n} {kind}" for kind, n in made.items()))
        table.missed |= any(made.values()) if run == "second" else not all(made.values())
        before = now
    place.write_inventory()


def main():
    parts = {"photos": photos, "scripts": scripts, "calls": calls, "second-run": second_run}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)}; default: all")
    parser.add_argument("--server", choices=("openssh", "dropbear"), default="openssh")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"unknown part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder, project(Path(folder), arguments.server) as place:
        write_photos(place.folder / "photos", PHOTOS)
        table = Table()
        for part in arguments.parts or parts:
            parts[part](place, table)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
