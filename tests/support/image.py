"""A board's file system, as far as the agent looks at it, and the processes that use it."""

import contextlib
import fcntl
import os
import shutil
from pathlib import Path

IMX8MP = {
    "sys/devices/soc0/soc_id": "i.MX8MP\n",
    "sys/devices/soc0/revision": "1.1\n",
    "sys/devices/soc0/machine": "NXP i.MX8MPlus EVK board\n",
    "sys/firmware/devicetree/base/compatible": "fsl,imx8mp-evk\0fsl,imx8mp\0",
    "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor": "ondemand\n",
    "sys/class/thermal/thermal_zone0/temp": "51000\n",
    "sys/class/thermal/thermal_zone1/temp": "53500\n",
    "proc/sys/kernel/osrelease": "6.6.36-lts-next-gd23d64eea511\n",
    "proc/sys/kernel/random/boot_id": "first-boot\n",
    "proc/meminfo": "MemAvailable:    5000000 kB\nCmaTotal:   983040 kB\nCmaFree:   900000 kB\n",
    "usr/lib/libtim-vx.so": "driver",
    "usr/lib/libOpenVX.so.1": "versioned driver",
    "dev/galcore": "",
    "dev/kmsg": "6,1,1,-;an old message\n",
}


class Image:
    """An i.MX 8M Plus, whose models need no conversion, with the test delegate in the place of VX."""

    def __init__(self, root, delegate_library):
        self.root = root
        self.env = {"IMXNPU_SYSROOT": str(root)}
        self.write(IMX8MP)
        (root / "tmp").mkdir()
        self.delegate = Path(shutil.copy(delegate_library, root / "usr/lib/liblitert_vx_delegate.so"))

    def write(self, files):
        """None removes a file."""
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                path.unlink()
            else:
                path.write_text(text)

    @property
    def cached_models(self):
        return sorted(self.root.glob(f"tmp/imxnpu-{os.getuid()}/*"))

    def processes(self):
        """The ids of the processes that run on this board."""
        found = []
        for environ in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if f"IMXNPU_SYSROOT={self.root}\0".encode() in environ.read_bytes():
                    found.append(int(environ.parent.name))
        return found

    def locked(self):
        folder = self.root / "tmp/imxnpu-lock"
        if not folder.exists():
            return False
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
        return False
