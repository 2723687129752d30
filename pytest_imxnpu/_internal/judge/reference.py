"""What the unconverted model, and its twins, give on a CPU."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from ..errors import RunError
from ..graph.model import Graph
from ..lab.host_cpu import Cpu
from ..lab.loaded import Array, Kernels, LoadRequest, ModelFile
from .store import Store, digest
from .twins import REFERENCE, Twin

# Raise this when a twin of the same settings comes to compute something else.
_RECIPE = 1
# Each set of kernels lacks a few operators, or types of them, that another has.
_STAND_INS: dict[Kernels, tuple[Kernels, ...]] = {
    "reference": ("reference", "optimized", "default"),
    "optimized": ("optimized", "default"),
    "default": ("default", "optimized"),
}


class Reference:
    """Cached. `computed` counts the inferences that the cache did not have."""

    def __init__(self, graph: Graph, cpu: Cpu) -> None:
        self.graph = graph
        self.computed = 0
        self._cpu = cpu
        self._store = Store()
        self._file = functools.lru_cache(maxsize=1)(lambda twin: ModelFile(graph.path.name, twin.model(graph)))
        self._refused: set[Kernels] = set()
        self._used: set[Kernels] = set()
        self._thread = ThreadPoolExecutor(1, "imxnpu-reference")

    @property
    def runtime(self) -> str:
        kernels = " and ".join(name for name in _STAND_INS["reference"] if name in self._used)
        return f"{self._cpu.description}, {kernels} kernels"

    def start(self, arrays: Sequence[Array], twin: Twin = REFERENCE) -> Callable[[], list[Array]]:
        """Call the result for the outputs. The host gets to work at once; a board has only the one link."""
        work = functools.partial(self._outputs, arrays, twin)
        return self._thread.submit(work).result if self._cpu.on_host else work

    def run(self, arrays: Sequence[Array], twin: Twin = REFERENCE) -> list[Array]:
        return self.start(arrays, twin)()

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._cpu.close()
        self._thread.shutdown()
        self._cpu.close()  # It may have connected only just now.
        self._store.trim()

    def _outputs(self, arrays: Sequence[Array], twin: Twin) -> list[Array]:
        choices = _STAND_INS[twin.kernels]
        content = digest(arrays, _RECIPE, self.graph.sha256, self._cpu.description, twin)
        for kernels in choices:
            if (outputs := self._store.get(f"{content}-{kernels}")) is not None:
                break
        else:
            kernels, outputs = self._compute(twin.inputs(self.graph, arrays), twin, choices)
            self._store.put(f"{content}-{kernels}", outputs)
            self.computed += 1
        if twin == REFERENCE:
            self._used.add(kernels)
        return outputs

    def _compute(self, arrays: Sequence[Array], twin: Twin, choices: Sequence[Kernels]) -> tuple[Kernels, list[Array]]:
        file, failures = self._file(twin), {}
        for kernels in sorted(choices, key=self._refused.__contains__):
            # A simulator computes `source`, so that has to be the twin as well.
            request = LoadRequest(file=file, source=file, runtime="", kernels=kernels, stateful=self.graph.stateful)
            try:
                outputs = self._cpu.run(request, arrays)
            except RunError as error:
                if any(finding.code == "timeout" for finding in error.findings):
                    raise
                failures[kernels] = error
            else:
                self._refused.update(failures)
                return kernels, outputs
        raise next(iter(failures.values()))
