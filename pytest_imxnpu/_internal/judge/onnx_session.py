"""onnxruntime in a process of its own, so that a crash or a hang fails one test."""

import contextlib
import importlib.util
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from ..errors import ConfigError, ModelError
from ..findings import Finding
from ..lab.inventory import Timeouts
from . import onnx_worker

_DEADLINE = Timeouts().invoke


@contextlib.contextmanager
def onnx_session(path: Path) -> Iterator[tuple[list[Any], Callable[[Any], Any]]]:
    """The name, shape and type of each input, and a function from inputs by name to outputs."""
    if not importlib.util.find_spec("onnxruntime"):
        raise ConfigError(f"{path}: an ONNX model needs onnxruntime. Run `pip install onnxruntime`.")
    if not path.is_file():
        raise ModelError(f"{path}: no such model file.")
    command = [sys.executable, onnx_worker.__file__, str(path), str(_DEADLINE)]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    worker: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)

    def exchange(feed: Any) -> Any:
        pickle.dump(feed, worker.stdin)
        worker.stdin.flush()
        return pickle.load(worker.stdout)

    def ask(feed: Any) -> Any:
        answer, doing = thread.submit(exchange, feed), "run" if feed else "load"
        if not wait([answer], _DEADLINE).done:
            raise _lost(path, "timeout", f"did not {doing} it in {_DEADLINE:g} s")
        if answer.exception():
            raise _lost(path, "crash", f"died as it tried to {doing} it")
        if isinstance(reply := answer.result(), str):
            raise ModelError(f"{path}: onnxruntime cannot {doing} it: {reply}")
        return reply

    with ThreadPoolExecutor(1) as thread:
        try:
            yield ask(None), ask
        finally:
            worker.kill()
            thread.shutdown()
            with contextlib.suppress(OSError), worker:  # Closing flushes what a dead worker did not read.
                pass


def _lost(path: Path, code: str, what: str) -> ModelError:
    next_step = "Try the file in onnxruntime alone, and export it again or use another version of onnxruntime."
    finding = Finding(code=code, blame="model", message=f"{path.name}: onnxruntime {what}.", next_step=next_step)
    return ModelError(f"{path}: float_reference does not run on the host.", finding)
