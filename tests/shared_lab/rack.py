"""Boards on loopback whose power can be cut. The tests and benchmarks/lab.py use them."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import threading
import time

from support.image import Image
from support.servers import SshServer, program, write_script


class _Dropbear(SshServer):
    def new_host_key(self):
        """An RSA key, as a Yocto image has, takes longer to make than many a test to run."""
        command = [program("dropbearkey"), "-t", "ed25519", "-f", self.home / "host_key"]
        subprocess.run(command, check=True, capture_output=True)


class RackBoard:
    """An image behind a real SSH server. `restarts` lists each reboot and power cycle that it was asked for.

    The board is this machine, so its PATH holds nothing but a few tools and a stand-in for `reboot`.
    """

    def __init__(self, folder, delegate_library):
        self.image = Image(folder / "image", delegate_library)
        self.server = _Dropbear("dropbear", folder / "home", env=self.image.env)
        self.restarts = []
        self.cured_by = {"reboot", "power"}
        self.boots = True
        self.dies_of_hangs = False
        self._folder = folder
        self._library = delegate_library
        self._switch = threading.RLock()
        self._removed = threading.Event()
        self.reboot_command = write_script(self.server.home / "bin/reboot", self.request("reboot"))
        (folder / "ssh_config").write_text("IdentityFile none\n")
        self.server.start()
        self._controller = threading.Thread(target=self._obey, daemon=True)
        self._controller.start()

    @property
    def ssh_files(self):
        return {"config": self._folder / "ssh_config", "known_hosts": self._folder / "known_hosts"}

    def entry(self, **keys):
        ssh = {"host": "127.0.0.1", "port": self.server.port, "user": "root", **self.ssh_files}
        timeouts = {"connect": 2, "boot": 10, "queue": 60, **keys.pop("timeouts", {})}
        return {"platform": "imx8mp", "ssh": ssh, "timeouts": timeouts, **keys}

    def request(self, what):
        """A shell command that asks for a `reboot`, a `power` cycle, a `blackout` or a `glitch`, and returns."""
        return f": > {shlex.quote(str(self._folder / what))}"

    @property
    def wedge(self):
        """A shell command after which the NPU works no more, until a restart that cures it."""
        return f"echo wedged > {shlex.quote(str(self.image.delegate))}"

    def power_off(self):
        with self._switch:
            self.server.stop()
            while processes := self.image.processes():
                for ending in (signal.SIGSTOP, signal.SIGKILL):  # All stop before any can notice another's end.
                    for process in processes:
                        with contextlib.suppress(ProcessLookupError):
                            os.kill(process, ending)
                time.sleep(0.02)

    def power_on(self):
        with self._switch:
            self.image.write({"proc/sys/kernel/random/boot_id": str(time.monotonic_ns()), "dev/kmsg": ""})
            self.server.start()

    def restart(self, how):
        with self._switch:
            self.restarts.append(how)
            self.power_off()
            if how in self.cured_by:
                shutil.copy(self._library, self.image.delegate)
            if self.boots:
                self.power_on()

    def remove(self):
        self._removed.set()
        self._controller.join()
        self.power_off()

    def _obey(self):
        while not self._removed.wait(0.05):
            for what in ("reboot", "power", "blackout", "glitch"):
                if (self._folder / what).exists():
                    (self._folder / what).unlink()
                    self.power_off() if what == "blackout" else self.restart(what)
            if self.dies_of_hangs and "galcore" in (self.image.root / "dev/kmsg").read_text():
                self.restart("panic")
