"""What the benchmarks of the plugin's own cost share: a board behind real SSH, a slow link, and photos."""

import contextlib
import json
import os
import queue
import socket
import subprocess
import sys
import threading
import time
import warnings
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "DSA is deprecated")  # By asyncssh, as it is imported.
    from support.servers import SshServer

INFERENCE_MS = 30
# As for a user who has no other plugin, whose start-up would hide ours.
_OTHERS = [f"-pno:{plugin.name}" for plugin in entry_points(group="pytest11") if plugin.name != "imxnpu"]
PYTEST = (sys.executable, "-m", "pytest", "-q", *_OTHERS)


def corpus():
    if not os.environ.get("IMXNPU_TEST_DATA"):
        sys.exit("IMXNPU_TEST_DATA must name the folder that holds corpus/")
    return Path(os.environ["IMXNPU_TEST_DATA"], "corpus").absolute()


@dataclass
class Project:
    """A folder to run pytest in, with a cache of its own, and a simulated board whose inferences really take time."""

    folder: Path
    server: SshServer

    @property
    def board_files(self):
        return self.folder / "board"

    @property
    def cache(self):
        return self.folder / "cache"

    def write_inventory(self, *, platform="imx8mp", port=None, latency_ms=INFERENCE_MS):
        files = {"config": self.folder / "ssh_config", "known_hosts": self.folder / "known_hosts"}
        board = {
            "platform": platform,
            "ssh": {"host": "127.0.0.1", "port": port or self.server.port, "user": "root", **files},
            "simulate": {"latency_ms": latency_ms, "realtime": True},
            "workdir": self.board_files,
            "lock_dir": self.folder / "lock",
        }
        (self.folder / "boards.yaml").write_text(json.dumps({"boards": {"evk": board}}, default=str))

    def start(self, *arguments):
        env = {**os.environ, "IMXNPU_CACHE": str(self.cache)}
        with (self.folder / "pytest.log").open("w") as log:
            return subprocess.Popen(
                [*PYTEST, "--board=evk", *arguments], cwd=self.folder, env=env, stdout=log, stderr=log
            )

    def finish(self, process):
        if process.wait():
            sys.exit((self.folder / "pytest.log").read_text())

    def run(self, *arguments):
        """The seconds that a whole, passing run takes."""
        began = time.perf_counter()
        self.finish(self.start(*arguments))
        return time.perf_counter() - began


@contextlib.contextmanager
def project(folder, kind="openssh"):
    server = SshServer(kind, folder / "home").start()
    try:
        (folder / "ssh_config").write_text("IdentityFile none\n")
        (folder / "pytest.ini").write_text("[pytest]\n")
        made = Project(folder, server)
        made.write_inventory()
        yield made
    finally:
        server.stop()


def write_photos(folder, count, size=(640, 480)):
    """Different JPEG files, each a seeded crop of one of the corpus's photos."""
    originals = [file for file in sorted((corpus() / "images").iterdir()) if file.suffix != ".txt"]
    originals, random = [Image.open(file).convert("RGB") for file in originals], np.random.default_rng(0)
    folder.mkdir()
    for number in range(count):
        original = originals[number % len(originals)]
        box = random.uniform((0, 0, 0.8, 0.8), (0.2, 0.2, 1, 1)) * (original.size * 2)
        original.resize(size, Image.Resampling.BILINEAR, tuple(box)).save(folder / f"{number:05}.jpg", quality=90)


@contextlib.contextmanager
def delayed(port, round_trip_ms):
    """Another port to the same server, on which each byte arrives half the round trip late."""

    def carry(source, sink):
        on_their_way = queue.SimpleQueue()
        threading.Thread(target=deliver, args=(on_their_way, sink), daemon=True).start()
        data = True
        while data:
            try:
                data = source.recv(1 << 18)
            except OSError:
                data = b""
            on_their_way.put((time.monotonic() + round_trip_ms / 2000, data))

    def deliver(on_their_way, sink):
        with contextlib.suppress(OSError):
            while True:
                due, data = on_their_way.get()
                time.sleep(max(0, due - time.monotonic()))
                if not data:
                    return sink.shutdown(socket.SHUT_WR)
                sink.sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                ends = (listener.accept()[0], socket.create_connection(("127.0.0.1", port)))
                for source, sink in (ends, ends[::-1]):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=carry, args=(source, sink), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]


class Table:
    """Rows of figures, printed as they come. `missed` is the exit status."""

    def __init__(self):
        self.missed = False
        print("| Figure | Measured | Ratio | Target |\n|---|---|---|---|")

    def add(self, name, measured, ratio=None, target=None):
        missed = target is not None and bool(ratio > target)
        self.missed |= missed
        cells = ["" if value is None else f"{value:.2f}x" for value in (ratio, target)]
        print(f"| {name} | {measured} | {cells[0]} | {cells[1]}{' MISSED' * missed} |", flush=True)
