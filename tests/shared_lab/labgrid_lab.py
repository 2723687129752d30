"""A real labgrid coordinator and real exporters, all on 127.0.0.1."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from support.servers import free_port, listening, wait_until


class LabgridLab:
    def __init__(self, folder):
        import grpc
        from labgrid.remote.generated import labgrid_coordinator_pb2, labgrid_coordinator_pb2_grpc

        self.folder = folder
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        self._processes = {}
        self._start("coordinator", "labgrid.remote.coordinator", "--listen", self.address)
        wait_until(lambda: listening(port))
        self._messages = labgrid_coordinator_pb2
        self._channel = grpc.insecure_channel(self.address)
        self._stub = labgrid_coordinator_pb2_grpc.CoordinatorStub(self._channel)

    def call(self, method, **fields):
        return getattr(self._stub, method)(getattr(self._messages, f"{method}Request")(**fields), timeout=30)

    def add_place(self, name, **tags):
        self.call("AddPlace", name=name)
        self.call("AddPlaceMatch", placename=name, pattern=f"*/{name}/*")
        self.call("SetPlaceTags", placename=name, tags=tags)

    def export(self, exporter, groups, *flags):
        """`groups` gives each place's resources."""
        (file := self.folder / f"{exporter}.yaml").write_text(json.dumps(groups, indent=1))
        arguments = ["-c", self.address, "--hostname", "127.0.0.1", "--name", exporter, *flags, file]
        self._start(exporter, "labgrid.remote.exporter", *arguments)
        news = [f"set_resource {group} {resource} " for group, resources in groups.items() for resource in resources]
        wait_until(lambda: all(line in (self.folder / "coordinator.log").read_text() for line in news), 60)

    def client(self, *arguments, user="someone"):
        env = {**os.environ, "LG_HOSTNAME": "desk", "LG_USERNAME": user}
        command = [sys.executable, "-m", "labgrid.remote.client", "-x", self.address, *arguments]
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True, timeout=60).stdout

    @property
    def owners(self):
        return {place.name: place.acquired for place in self.call("GetPlaces").places if place.acquired}

    @property
    def reservations(self):
        return list(self.call("GetReservations").reservations)

    def stop(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def close(self):
        self._channel.close()
        for name in reversed(list(self._processes)):
            self.stop(name)

    def _start(self, name, module, *arguments):
        with (self.folder / f"{name}.log").open("a") as log:
            command = [sys.executable, "-m", module, *arguments]
            self._processes[name] = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)


def network_service(server, **keys):
    return {"NetworkService": {"address": "127.0.0.1", "port": server.port, "username": "root", **keys}}


def power_switch(board):
    """A relay that labgrid's `rest` model can drive."""

    class Relay(BaseHTTPRequestHandler):
        def do_PUT(self):
            if self.rfile.read(1) == b"1":
                board.restart("power")
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Relay)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server
