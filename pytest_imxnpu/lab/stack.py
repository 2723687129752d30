"""The fingerprint of a board's software, and the state that its timings depend on."""

import fnmatch
import re
from typing import Any

from ..platforms import paths
from .identity import Identity


def stack_of(identity: Identity) -> dict[str, Any]:
    """Plain data for `board.stack` and the record. What the board does not reveal is left out."""
    facts, npu = identity.facts, identity.npu
    hashes = {name: binary["sha256"] for name, binary in facts["binaries"].items() if binary["sha256"]}
    by_path = {binary["path"]: binary["sha256"] for binary in facts["binaries"].values()}
    stack = {
        "soc": identity.file(paths.SOC_ID),
        "soc_revision": identity.file(paths.SOC_REVISION),
        "machine": identity.file(paths.MACHINE),
        "kernel": identity.file(paths.KERNEL),
        "python": facts["python"]["version"],
        "numpy": facts["modules"]["numpy"].get("version"),
        "runtime": identity.runtime,
        "runtime_version": facts["modules"].get(identity.runtime, {}).get("version"),
        "delegate": identity.library,
        "delegate_sha256": by_path.get(identity.library) or hashes.get(identity.library),
        "driver_sha256": npu and {name: hashes[name] for name in npu.drivers if name in hashes},
        "firmware_sha256": npu and {name: hashes[name] for name in npu.firmware if name in hashes},
        "cores": facts["cores"],
    }
    known = {name: value for name, value in stack.items() if value and value != "unknown"}
    return {**known, **conditions_of(facts["files"])}


def conditions_of(files: dict[str, str]) -> dict[str, Any]:
    """Governor, clock, temperature and memory, where the board has them."""
    conditions: dict[str, Any] = {}
    if paths.GOVERNOR in files:
        conditions["governor"] = files[paths.GOVERNOR]
    if files.get(paths.CPU_CLOCK, "").isdecimal():
        conditions["cpu_mhz"] = int(files[paths.CPU_CLOCK]) / 1000
    temperatures = [files[path] for path in fnmatch.filter(files, paths.TEMPERATURES)]
    if readings := [int(text) for text in temperatures if re.fullmatch(r"-?\d+", text)]:
        conditions["temperature_c"] = max(readings) / 1000
    for field, name in (("CmaFree", "cma_free_kb"), ("MemAvailable", "memory_available_kb")):
        if match := re.search(rf"^{field}:\s*(\d+) kB", files.get(paths.MEMORY, ""), re.MULTILINE):
            conditions[name] = int(match[1])
    return conditions
