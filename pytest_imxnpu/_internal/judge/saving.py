"""Keep the tensors of a failed comparison, in the form that `compare` reads."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..user_cache import cache_folder
from .comparison import Comparison, Input

MAX_BYTES = 64 << 20
_FAILURES_IN_CACHE = 20


def save_failure(comparison: Comparison, samples: Sequence[Input], parent: Path | None) -> Path:
    """A new folder under `parent`, or in the cache, with `inputs`, `outputs` and `reference`. Worst runs go first."""
    root = parent or cache_folder("failures")
    root.mkdir(parents=True, exist_ok=True)
    if parent is None:
        _forget_old(root)
    folder = Path(tempfile.mkdtemp(prefix=f"{_safe(comparison.task.graph.path.stem)}-", dir=root))
    folder.chmod(root.stat().st_mode & 0o777)
    runs, room = comparison.evidence.observations, MAX_BYTES
    ratios = np.max([verdict.ratios for verdict in comparison.verdicts], axis=0)
    for run in sorted(comparison.kept, key=lambda run: (not runs[run].invalid, -ratios[run])):
        expected, actual = comparison.kept[run]
        sides = {"inputs": samples[runs[run].number].arrays, "outputs": actual, "reference": expected}
        size = sum(array.nbytes for arrays in sides.values() for array in arrays)
        if size <= room:
            room -= size
            for side, arrays in sides.items():
                (folder / side).mkdir(exist_ok=True)
                np.savez(folder / side / f"{run:06}-{_safe(comparison.names[run])}.npz", *arrays)
    if room == MAX_BYTES:
        folder.rmdir()
        raise OSError(f"one input's tensors are over the limit of {MAX_BYTES >> 20} MiB")
    return folder


def _safe(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)[-40:]


def _forget_old(root: Path) -> None:
    with contextlib.suppress(OSError):  # Another run is tidying up as well.
        folders = sorted(root.iterdir(), key=lambda folder: folder.stat().st_mtime_ns, reverse=True)
        for folder in folders[_FAILURES_IN_CACHE - 1 :]:
            shutil.rmtree(folder, ignore_errors=True)
