"""Estimated inference time. It gives the order of magnitude, and is no measurement."""

from dataclasses import dataclass

from ..platforms.socs import Platform


@dataclass(frozen=True)
class Speed:
    npu_macs_per_ms: float
    cpu_macs_per_ms: float
    compile_ms: float = 0


# From published times of YOLOv8n, which has 4.4 G MACs; the CPU's is for one thread.
_SPEEDS = {"vx": Speed(66e6, 4.4e6, 8000), "ethosu": Speed(54e6, 11e6), "neutron": Speed(150e6, 10e6)}
_PARTITION_MS = 0.1
_OVERHEAD_MS = 0.02


def inference_ms(platform: Platform, npu_macs: float, cpu_macs: float, partitions: int, threads: int) -> float:
    speed = _SPEEDS[platform.npu.name]
    cpu_ms = cpu_macs / speed.cpu_macs_per_ms / min(threads, platform.cores)
    return _OVERHEAD_MS + partitions * _PARTITION_MS + npu_macs / speed.npu_macs_per_ms + cpu_ms


def compile_ms(platform: Platform) -> float:
    return _SPEEDS[platform.npu.name].compile_ms
