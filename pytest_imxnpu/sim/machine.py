"""The raw facts that a stock board of each platform and BSP would show its agent."""

import hashlib
from typing import Any

from ..platforms import paths
from ..platforms.releases import RELEASES
from ..platforms.socs import Platform


def files(platform: Platform, bsp: str) -> dict[str, str]:
    return {
        paths.SOC_ID: platform.soc_ids[0],
        paths.MACHINE: f"Simulated {platform.title}",
        paths.COMPATIBLE: platform.compatible[0],
        paths.KERNEL: f"{bsp}-simulated",
    }


def facts(platform: Platform, bsp: str, wanted: dict[str, Any]) -> dict[str, Any]:
    release = RELEASES.get(bsp) or [*RELEASES.values()][-1]
    npu = platform.npu
    installed = {name: f"/usr/lib/{name}" for name in (npu.libraries[0], *npu.drivers)}
    installed |= {name: f"/lib/firmware/{name}" for name in npu.firmware}
    versions = {"numpy": "unknown", "tflite_runtime": release.tflite}
    return {
        "files": files(platform, bsp),
        "unreadable": {},
        "python": {"version": release.python, "executable": "/usr/bin/python3"},
        "machine": "aarch64",
        "uid": 0,
        "cores": platform.cores,
        "modules": {
            name: {"version": versions[name]} if name in versions else {"error": "not installed"}
            for name in wanted["modules"]
        },
        "programs": dict.fromkeys(wanted["programs"]),
        "paths": {},
        "devices": {npu.device: True},
        "binaries": {
            name: {"path": path, "sha256": hashlib.sha256(f"simulated {name} {bsp}".encode()).hexdigest()}
            for name, path in installed.items()
        },
    }
