"""A stand-in for an interpreter with an NPU delegate.

Placement follows the loaded file. The numbers come from the source model, computed with XNNPACK's
kernels, which the CPU reference never uses.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from ..graph.edges import edge_order
from ..graph.model import Operator, read_graph
from ..graph.partition import partition
from ..graph.placement import placement_of
from ..graph.support import vx_refusal
from ..graph.work import macs
from ..platforms.socs import VX, Platform
from . import cost
from .clock import VirtualClock

Array = np.ndarray[Any, Any]


class SimulatedInterpreter:
    def __init__(
        self,
        path: Path,
        source_path: Path,
        *,
        platform: Platform,
        delegated: bool,
        threads: int | None,
        faults: Sequence[str],
        clock: VirtualClock,
    ) -> None:
        self._loaded, source = read_graph(path), read_graph(source_path)
        self._platform, self._clock = platform, clock
        self._faults = faults if delegated else ()
        self._cpu = Interpreter(model_content=source.content)
        self._input_order, self._output_order = edge_order(self._loaded, source)
        takes_any = delegated and "cpu-fallback" not in faults
        self._groups = [g for g in partition(self._loaded, self._takes) if g.on_npu and takes_any]
        on_npu = {operator.index for group in self._groups for operator in group.operators}
        share = placement_of(source, self._loaded, on_npu, len(self._groups)).fraction
        total = macs(source, source.operators)
        self._ms = cost.inference_ms(platform, share * total, (1 - share) * total, len(self._groups), threads or 1)
        self._compile_ms = cost.compile_ms(platform) if self._groups else 0
        self._outputs: dict[int, Array] = {}
        self._inputs_changed = True

    def _get_ops_details(self) -> list[dict[str, Any]]:
        return [{"op_name": "DELEGATE", "inputs": g.inputs, "outputs": g.outputs} for g in self._groups]

    def allocate_tensors(self) -> None:
        self._cpu.allocate_tensors()

    def get_input_details(self) -> list[dict[str, Any]]:
        return [self._cpu.get_input_details()[position] for position in self._input_order]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [self._cpu.get_output_details()[position] for position in self._output_order]

    def resize_tensor_input(self, index: int, shape: Sequence[int]) -> None:
        self._cpu.resize_tensor_input(index, shape)

    def reset_all_variables(self) -> None:
        self._cpu.reset_all_variables()

    def set_tensor(self, index: int, array: Array) -> None:
        self._cpu.set_tensor(index, array)
        self._inputs_changed = True

    def get_tensor(self, index: int) -> Array:
        return self._outputs[index]

    def invoke(self) -> None:
        self._clock.spend(self._ms + self._compile_ms)
        self._compile_ms = 0
        # A benchmark repeats one input, and computing it once is enough.
        if not self._inputs_changed or (self._outputs and "constant-output" in self._faults):
            return
        self._cpu.invoke()
        self._inputs_changed = False
        self._outputs = {out["index"]: self._cpu.get_tensor(out["index"]) for out in self._cpu.get_output_details()}
        if "zero-output" in self._faults:
            self._outputs = {index: np.zeros_like(array) for index, array in self._outputs.items()}

    def _takes(self, operator: Operator) -> bool:
        if self._platform.npu is VX:
            return vx_refusal(self._loaded, operator) is None
        return operator.type in self._platform.npu.custom_operators
