"""Raw facts about the machine. The host says what to look at, and draws the conclusions."""

from __future__ import annotations

import contextlib
import glob
import importlib
import importlib.util
import os
import platform
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from .files import sha256_of
from .wire import Header


def board_root(env: Mapping[str, str]) -> str:
    """Where the board's `/` is, for a container that has it mounted elsewhere."""
    return env.get("IMXNPU_SYSROOT", "").rstrip("/")


def _matches(patterns: list[str]) -> Iterator[tuple[str, Path]]:
    root = board_root(os.environ)
    for pattern in patterns:
        for path in sorted(glob.glob(glob.escape(root) + pattern)):
            yield path[len(root) :], Path(path)


def read_files(patterns: list[str]) -> Header:
    files, unreadable = {}, {}
    for name, path in _matches(patterns):
        try:
            with path.open("rb") as file:
                files[name] = file.read(1 << 14).decode(errors="replace").strip("\0 \n")
        except OSError as error:
            unreadable[name] = error.strerror
    return {"files": files, "unreadable": unreadable}


def gather(wanted: Header) -> Header:
    facts = read_files(wanted["files"])
    facts.update(
        python={"version": platform.python_version(), "executable": sys.executable},
        machine=platform.machine(),
        uid=os.getuid() if hasattr(os, "getuid") else None,
        cores=os.cpu_count(),
        modules={name: _module(name) for name in wanted["modules"]},
        programs={name: shutil.which(name) for name in wanted["programs"]},
        paths={name: str(path) for name, path in _matches(wanted["paths"])},
        devices={name: os.access(path, os.R_OK | os.W_OK) for name, path in _matches(wanted["devices"])},
        binaries={},
    )
    folders = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    folders += [str(path) for _, path in _matches(wanted["binary_folders"])]
    for name in wanted["binaries"]:
        # Packages without development files ship only the versioned name, such as libOpenVX.so.1.
        patterns = [
            glob.escape(os.path.join(folder, name)) + end for folder in folders or [""] for end in ("", ".[0-9]*")
        ]
        for path in [match for pattern in patterns for match in sorted(glob.glob(pattern))][:1]:
            facts["binaries"][name] = {"path": path, "sha256": None}
            try:
                facts["binaries"][name]["sha256"] = sha256_of(Path(path))
            except OSError as error:
                facts["unreadable"][path] = error.strerror
    return facts


def _module(name: str) -> Header:
    try:
        if name != "tensorflow":
            return {"version": getattr(importlib.import_module(name), "__version__", "unknown")}
        # Importing TensorFlow takes many seconds, so that waits until it is the only runtime.
        return {"version": "unknown"} if importlib.util.find_spec(name) else {"error": "not installed"}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


class KernelLog:
    """The kernel's latest messages since `skip`; none where this user may not read them."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._descriptor = -1
        with contextlib.suppress(OSError, AttributeError):
            self._descriptor = os.open(f"{board_root(env)}/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        self.skip()

    def skip(self) -> None:
        self._lines: list[str] = []
        with contextlib.suppress(OSError):
            os.lseek(self._descriptor, 0, os.SEEK_END)

    def news(self) -> list[str]:
        records = b""
        for _ in range(2000):
            try:
                record = os.read(self._descriptor, 8192)
            except BrokenPipeError:  # The kernel overwrote records; the next read goes on.
                continue
            except OSError:
                break
            if not record:
                break
            records += record
        lines = records.decode(errors="replace").splitlines()
        self._lines = [*self._lines, *(line.partition(";")[2] for line in lines if not line.startswith(" "))][-30:]
        return self._lines
