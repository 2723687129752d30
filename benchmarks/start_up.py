"""What does the plugin cost a run that does not use it, and how fast is a gate collected?

    python benchmarks/start_up.py

Each figure is the median of whole pytest processes, the two sides in turn. Exits with 1 if a target is missed.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from loopback import PYTEST, Table

from pytest_imxnpu import KNOWN_GOOD_INPUTS, KNOWN_GOOD_MODEL

ROUNDS, MODELS, CHECKS = 30, 100, 4
MODEL = """\
  model-{number}:
    source: model-{number}.tflite
    parity: {{}}
    accuracy: {{dataset: pictures, max_drop: 0.02}}
    delegation: {{min_fraction: 0.9}}
    latency: {{p95_ms: {number}.5}}
"""


def medians_ms(folder, expected, *sides):
    times = [[] for _ in sides]
    for _ in range(ROUNDS):
        for arguments, own in zip(sides, times, strict=True):
            began = time.perf_counter()
            printed = subprocess.run([*PYTEST, *arguments], cwd=folder, capture_output=True, text=True).stdout
            own.append(1000 * (time.perf_counter() - began))
            assert expected in printed, printed
    return [statistics.median(own) for own in times]


def main(folder):
    (folder / "test_one.py").write_text("def test_one(): pass\n")
    (folder / "test_empty.py").write_text("".join(f"def test_{n}(): pass\n" for n in range(MODELS * CHECKS)))
    models = "".join(MODEL.format(number=number) for number in range(MODELS))
    (folder / "zoo.gate.yaml").write_text(f"defaults: {{inputs: pictures}}\nmodels:\n{models}")
    shutil.copytree(KNOWN_GOOD_INPUTS, folder / "pictures")
    for number in range(MODELS):
        shutil.copy(KNOWN_GOOD_MODEL, folder / f"model-{number}.tflite")
    table = Table()
    idle, without = medians_ms(folder, "1 passed", ["test_one.py"], ["-p", "no:imxnpu", "test_one.py"])
    table.add("A run that does not use the plugin", f"{idle:.0f} ms; {without:.0f} ms without it", idle / without, 1.05)
    board = "--board=sim:imx95"
    sides = ["--co", board, "zoo.gate.yaml"], ["--co", board, "test_empty.py"], ["--co", "test_empty.py"]
    gate, empty, bare = medians_ms(folder, f"{MODELS * CHECKS} tests collected", *sides)
    table.add("Collecting 400 gate tests", f"{gate:.0f} ms; 400 empty ones take {empty:.0f} ms", gate / empty, 2)
    table.add("The same against empty tests without `--board`", f"{bare:.0f} ms", gate / bare, 2)
    return table.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
