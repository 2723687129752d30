"""Arm's Vela, with the settings that NXP's fork has built in."""

import subprocess
import sys
import tempfile
from pathlib import Path

from ..errors import ConversionError
from ..findings import Finding

NXP_SETTINGS = (
    *("--accelerator-config", "ethos-u65-256"),
    *("--config", "Arm/vela.ini"),
    *("--system-config", "Ethos_U65_High_End"),
    *("--memory-mode", "Dedicated_Sram"),
    *("--arena-cache-size", "393216"),
)


def convert(source: Path, output: Path) -> None:
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        command = [sys.executable, "-m", "ethosu.vela", str(source), *NXP_SETTINGS, "--output-dir", folder]
        result = subprocess.run(command, capture_output=True, text=True, timeout=1800)
        for converted in Path(folder).glob("*_vela.tflite"):
            converted.replace(output)
            return
    raise ConversionError(
        Finding(
            code="conversion-failed",
            blame="model",
            message=f"Vela could not convert {source.name}.",
            evidence=tuple((result.stdout + result.stderr).splitlines()[-10:]),
        )
    )
