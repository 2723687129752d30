"""Does judging stay within the same memory for any number of inputs, and does a second run use the cache?

    python benchmarks/streaming.py MODEL.tflite COUNT

The model's own XNNPACK kernels stand in for a board. Peak memory is this process's, on Linux.
"""

import resource
import sys
import time
from contextlib import closing
from pathlib import Path

from layerwise import Loaded

from pytest_imxnpu._internal.graph.model import read_graph
from pytest_imxnpu._internal.inputs import load_samples
from pytest_imxnpu._internal.judge.comparison import compare_runs
from pytest_imxnpu._internal.judge.recognition import task_of
from pytest_imxnpu._internal.judge.reference import Reference
from pytest_imxnpu._internal.lab.host_cpu import Cpu

graph, count = read_graph(Path(sys.argv[1])), int(sys.argv[2])
# Sixteen inputs over and over: the judge's work is the same, and the reference kernels do not take hours.
samples = load_samples(None, graph, at_least=16).pick(number % 16 for number in range(count))
board = Loaded(graph.content)
for attempt in ("first", "second"):
    start = time.perf_counter()
    with closing(Reference(graph, Cpu())) as reference:
        comparison = compare_runs(task_of(graph), reference, samples, lambda inputs: map(board, inputs))
    print(
        f"{attempt} run: {count} inputs in {time.perf_counter() - start:.1f} s, "
        f"{reference.computed} CPU inferences, {sum(verdict.wrong for verdict in comparison.verdicts)} wrong aspects, "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB",
        flush=True,
    )
