"""Why operators stay on the CPU: in the converter's words where it gave any, else from what is known of the NPU."""

import re

from ..platforms.socs import ETHOS_U, NPU_OPERATORS, VX, Npu
from .model import Graph, Operator
from .provenance import SIMULATED_STAMP
from .support import EIGHT_BIT, activations, vx_refusal

# Each gives an output tensor's name and the reason: Vela's present core, then its Python one.
_VELA_REFUSALS = (
    re.compile(r"^Warning \(supported operators\) operator: ?\w+,? ofm: ?'?(.*?)'?\nReason: ?(.+)", re.MULTILINE),
    re.compile(r"^Warning: [^'\n]*'(.*)'[^'\n]*Placing on CPU instead\n - (.+)", re.MULTILINE),
)


def cpu_reasons(graph: Graph, npu: Npu, converter_log: str = "") -> dict[int, str]:
    """By operator index. `graph` is the file that the board loads."""
    said = _vela_refusals(converter_log) if npu is ETHOS_U else {}
    reasons = {}
    for operator in graph.operators:
        quoted = (said[tensor.name] for tensor in graph.tensors_at(operator.outputs) if tensor.name in said)
        if reason := next(quoted, None) or _known_reason(graph, operator, npu):
            reasons[operator.index] = reason
    return reasons


def _vela_refusals(log: str) -> dict[str, str]:
    # Without the tensor's name in brackets, operators refused for one reason can be counted together.
    return {
        name: "Vela: " + re.sub(r" \(.*\)$|:$", "", reason.strip())[:200]
        for pattern in _VELA_REFUSALS
        for name, reason in pattern.findall(log.replace("\r\n", "\n"))
    }


def _known_reason(graph: Graph, operator: Operator, npu: Npu) -> str | None:
    if NPU_OPERATORS.get(operator.type) is npu:
        return None
    if npu is VX:
        return vx_refusal(graph, operator)
    for tensor in activations(graph, operator):
        if tensor.type.startswith("float") or (npu is not ETHOS_U and tensor.type not in (*EIGHT_BIT, "int32")):
            return f"{npu.title} does not take {tensor.type} tensors"
    return "not in the simulator's guess at Neutron's operators" if SIMULATED_STAMP in graph.description else None
