"""Make one signature the whole model, since interpreters and delegates invoke the first subgraph."""

from typing import Any

from .litert import schema


def subgraph_fields(operator: Any) -> list[tuple[Any, str]]:
    """Where a control-flow operator names the subgraphs that it calls: its options, and their attributes."""
    tables = filter(None, (operator.builtinOptions, operator.builtinOptions2))
    return [(options, name) for options in tables for name in vars(options) if "subgraph" in name.lower()]


def keep_only(model: Any, signature: Any) -> None:
    """Drop the other signatures, with the subgraphs, operator codes and weights that only they use."""
    kept = [signature.subgraphIndex]
    for index in kept:  # Grows as calls are found.
        for operator in model.subgraphs[index].operators or ():
            for options, name in subgraph_fields(operator):
                if getattr(options, name) not in kept:
                    kept.append(getattr(options, name))
                setattr(options, name, kept.index(getattr(options, name)))
    model.subgraphs = [model.subgraphs[index] for index in kept]
    signature.subgraphIndex = 0
    model.signatureDefs = [signature]
    drop_unused(model)


def drop_unused(model: Any) -> None:
    """Empty the buffers, and remove the operator codes, that nothing refers to."""
    used = {tensor.buffer for subgraph in model.subgraphs for tensor in subgraph.tensors or ()}
    used |= {entry.buffer for entry in model.metadata or ()}
    model.buffers = [buffer if index in used else schema.BufferT() for index, buffer in enumerate(model.buffers)]
    operators = [operator for subgraph in model.subgraphs for operator in subgraph.operators or ()]
    codes = sorted({operator.opcodeIndex for operator in operators})
    model.operatorCodes = [model.operatorCodes[index] for index in codes]
    for operator in operators:
        operator.opcodeIndex = codes.index(operator.opcodeIndex)
