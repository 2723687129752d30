"""What does the plugin cost a run that does not use it, and how fast is a gate collected?

    python benchmarks/start_up.py

Whole pytest processes, the sides in turn. A ratio is the median of the rounds' own, so that a machine whose speed
drifts does not tilt it. Exits with 1 if a target is missed.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from loopback import PYTEST, Table

from pytest_imxnpu import KNOWN_GOOD_INPUTS, KNOWN_GOOD_MODEL

ROUNDS, MODELS, CHECKS = 50, 100, 4
MODEL = """\
  model-{number}:
    source: model-{number}.tflite
    parity: {{}}
    accuracy: {{dataset: pictures, max_drop: 0.02}}
    delegation: {{min_fraction: 0.9}}
    latency: {{p95_ms: {number}.5}}
"""


def times_ms(folder, expected, *sides):
    times = [[] for _ in sides]
    for _ in range(ROUNDS):
        for arguments, own in zip(sides, times, strict=True):
            began = time.perf_counter()
            printed = subprocess.run([*PYTEST, *arguments], cwd=folder, capture_output=True, text=True).stdout
            own.append(1000 * (time.perf_counter() - began))
            assert expected in printed, printed
    return np.array(times)


def main(folder):
    (other := folder / "no gates").mkdir()
    (other / "test_one.py").write_text("def test_one(): pass\n")
    (folder / "test_empty.py").write_text("".join(f"def test_{n}(): pass\n" for n in range(MODELS * CHECKS)))
    models = "".join(MODEL.format(number=number) for number in range(MODELS))
    (folder / "zoo.gate.yaml").write_text(f"defaults: {{inputs: pictures}}\nmodels:\n{models}")
    shutil.copytree(KNOWN_GOOD_INPUTS, folder / "pictures")
    for number in range(MODELS):
        shutil.copy(KNOWN_GOOD_MODEL, folder / f"model-{number}.tflite")
    table = Table()

    def add(title, ours, theirs, target):
        table.add(title, f"{np.median(ours):.0f} ms over {np.median(theirs):.0f} ms", np.median(ours / theirs), target)

    idle, without = times_ms(other, "1 passed", ["test_one.py"], ["-p", "no:imxnpu", "test_one.py"])
    add("A run that does not use the plugin, over one without it", idle, without, 1.05)
    board = "--board=sim:imx95"
    sides = ["--co", board, "zoo.gate.yaml"], ["--co", board, "test_empty.py"], ["--co", "test_empty.py"]
    gate, empty, bare = times_ms(folder, f"{MODELS * CHECKS} tests collected", *sides)
    add("Collecting 400 gate tests, over 400 empty ones", gate, empty, 2)
    add("The same, over empty tests without `--board`", gate, bare, 2)
    return table.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
