"""The simulator's converter. It writes the layout of NXP's files, with nothing in them that an NPU could run."""

import struct
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from ..graph import editing
from ..graph.model import Graph
from ..graph.partition import Group, partition
from ..graph.provenance import MICROCODE_MAGIC, SIMULATED_STAMP
from ..graph.support import simulated_neutron_takes
from ..platforms.neutron import NeutronStack


def convert(source: Graph, target: str, stack: NeutronStack) -> bytes:
    version, microcode = stack.version or "0.0.0", stack.simulated_microcode
    model = editing.unpack(source)
    main = model.subgraphs[0]
    custom = schema.BuiltinOperator.CUSTOM
    model.operatorCodes.append(
        schema.OperatorCodeT(deprecatedBuiltinCode=custom, builtinCode=custom, customCode="NeutronGraph")
    )
    operators = []
    for number, group in enumerate(partition(source, partial(simulated_neutron_takes, source))):
        if group.on_npu:
            operators.append(_neutron_graph(model, source, group, number, microcode))
        else:
            operators += [main.operators[operator.index] for operator in group.operators]
    main.operators = operators
    model.description = (
        f"{source.description}\nConverted with eIQ neutron-converter\n"
        f"Version: {version}+0X{microcode:08x}\nTarget: {target}\n{SIMULATED_STAMP}\n"
    )
    return editing.pack(model)


def _neutron_graph(model: Any, source: Graph, group: Group, number: int, microcode: int) -> Any:
    constants = {
        "NeutronMicrocode": MICROCODE_MAGIC + struct.pack("<I", microcode),
        "NeutronWeights": b"\0",
        "NeutronKernels": b"\0",
    }
    activations = [index for index in group.inputs if not source.tensors[index].constant]
    return schema.OperatorT(
        opcodeIndex=len(model.operatorCodes) - 1,
        inputs=[*activations, *(_add_tensor(model, name, data) for name, data in constants.items())],
        outputs=[*group.outputs, _add_tensor(model, "NeutronScratch", b"")],
        customOptions=list(flexbuffers.Dumps({"subgraph": f"subgraph_{number:03}"})),
    )


def _add_tensor(model: Any, name: str, data: bytes) -> int:
    model.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8) if data else None))
    tensors = model.subgraphs[0].tensors
    tensors.append(
        schema.TensorT(shape=[len(data) or 1], type=schema.TensorType.UINT8, buffer=len(model.buffers) - 1, name=name)
    )
    return len(tensors) - 1
