"""What a delegate will take of a file, told without a board."""

from ..platforms.socs import NEUTRON, VX, Npu
from .model import Graph, Operator
from .partition import partition
from .support import simulated_neutron_takes, vx_refusal


def expected_on_npu(loaded: Graph, npu: Npu, *, online: bool = False) -> tuple[set[int], int]:
    """The operators' indices, and the number of partitions. For Neutron's `online` conversion, only a guess."""

    def takes(operator: Operator) -> bool:
        if npu is VX:
            return vx_refusal(loaded, operator) is None
        if npu is NEUTRON and online:
            return simulated_neutron_takes(loaded, operator)
        return operator.type in npu.custom_operators

    groups = [group for group in partition(loaded, takes) if group.on_npu]
    return {operator.index for group in groups for operator in group.operators}, len(groups)
