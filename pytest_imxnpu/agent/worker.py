"""The process that runs a model. All that it prints is kept as evidence."""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
import sys
import time
from typing import Any

from .capture import END_OF_REQUEST
from .runtime import Runtime
from .wire import HELLO, Frame, FrameReader, WireClosed, descriptor_io, encode, write_all

_PR_SET_PDEATHSIG = 1


class Worker:
    """Each `do_` method answers the request of that name."""

    def __init__(self) -> None:
        self._runtime = Runtime()
        self._delegate: Any = None
        self._interpreter: Any = None

    def do_simulate(self, request: Frame) -> Frame:
        simulator = importlib.import_module("pytest_imxnpu.sim.runtime")
        self._runtime = simulator.SimulatedRuntime(request.header["settings"])
        return Frame({})

    def do_gather(self, request: Frame) -> Frame:
        return Frame({"facts": self._runtime.gather(request.header["wanted"])})

    def do_read_files(self, request: Frame) -> Frame:
        return Frame({"facts": self._runtime.read_files(request.header["patterns"])})

    def do_import(self, request: Frame) -> Frame:
        self._runtime.import_api(request.header["runtime"])
        return Frame({})

    def do_delegate(self, request: Frame) -> Frame:
        start = self._runtime.clock_ns()
        self._delegate = self._runtime.load_delegate(request.header["library"], request.header["options"])
        return Frame({"ns": self._runtime.clock_ns() - start})

    def do_load(self, request: Frame) -> Frame:
        start = self._runtime.clock_ns()
        self._interpreter = self._runtime.interpreter(request.header, self._delegate)
        elapsed = self._runtime.clock_ns() - start
        # Read before allocation, which adds XNNPACK's partitions: they look just like the NPU's.
        partitions = [
            {ends: [int(index) for index in node[ends]] for ends in ("inputs", "outputs")}
            for node in self._interpreter._get_ops_details()
            if node["op_name"] == "DELEGATE"
        ]
        return Frame({"ns": elapsed, "partitions": partitions})

    def do_prepare(self, _: Frame) -> Frame:
        start = self._runtime.clock_ns()
        self._interpreter.allocate_tensors()
        elapsed = self._runtime.clock_ns() - start
        self._read_details()
        return Frame({"ns": elapsed})

    def do_invoke(self, request: Frame) -> Frame:
        """Invoke on one input up to `runs` times, or until `seconds` have passed."""
        from . import tensors  # Needs numpy, whose absence the probe must be able to report.

        interpreter, clock = self._interpreter, self._runtime.clock_ns
        self._set_inputs(tensors.unpack(request))
        deadline = time.monotonic() + request.header["seconds"]
        times: list[int] = []
        while not times or (len(times) < request.header["runs"] and time.monotonic() < deadline):
            if request.header["stateful"]:
                interpreter.reset_all_variables()
            start = clock()
            interpreter.invoke()
            times.append(clock() - start)
        return tensors.pack({"times_ns": times}, [interpreter.get_tensor(out["index"]) for out in self._outputs])

    def _set_inputs(self, arrays: list[Any]) -> None:
        if [tuple(detail["shape"]) for detail in self._inputs] != [array.shape for array in arrays]:
            for detail, array in zip(self._inputs, arrays):
                self._interpreter.resize_tensor_input(detail["index"], array.shape)
            self._interpreter.allocate_tensors()
            self._read_details()
        for detail, array in zip(self._inputs, arrays):
            self._interpreter.set_tensor(detail["index"], array)

    def _read_details(self) -> None:
        self._inputs = self._interpreter.get_input_details()
        self._outputs = self._interpreter.get_output_details()


def _leave_nothing_behind() -> None:
    """Write no core file, and die with the supervisor even while stuck in a delegate."""
    with contextlib.suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        with contextlib.suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def main(incoming: int, outgoing: int, _: object) -> None:
    _leave_nothing_behind()
    read, write = descriptor_io(incoming, outgoing)
    reader, worker = FrameReader(read), Worker()
    with contextlib.suppress(WireClosed):
        write_all(write, HELLO)
        while (request := reader.next()).header["do"] != "exit":
            try:
                reply = getattr(worker, f"do_{request.header['do']}")(request)
            except Exception as error:
                reply = Frame({"error": {"kind": "raised", "message": f"{type(error).__name__}: {error}"}})
            os.write(2, END_OF_REQUEST)
            write_all(write, encode(Frame({"reply": request.header["do"], **reply.header}, reply.payload)))
