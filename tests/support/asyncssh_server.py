"""An SSH server that needs no root. Arguments: the account's folder, the port, and its password."""

import asyncio
import contextlib
import sys
from pathlib import Path

import asyncssh

HOME, PORT, PASSWORD = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]


class Server(asyncssh.SSHServer):
    def begin_auth(self, username):
        return bool(PASSWORD)

    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        return password == PASSWORD

    def connection_requested(self, host, port, *origin):
        return host == "127.0.0.1"


async def pump(reader, writer):
    with contextlib.suppress(OSError, asyncssh.Error):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


async def run_command(session):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    child = await asyncio.create_subprocess_exec(
        HOME / "login", session.command, cwd=HOME, env={"HOME": str(HOME)}, **pipes
    )
    feeding = asyncio.create_task(pump(session.stdin, child.stdin))
    feeding.add_done_callback(lambda _: child.stdin.close())
    await asyncio.gather(pump(child.stdout, session.stdout), pump(child.stderr, session.stderr))
    session.exit(await child.wait() & 255)


async def main():
    await asyncssh.listen(
        "127.0.0.1",
        PORT,
        server_factory=Server,
        server_host_keys=[HOME / "host_key"],
        authorized_client_keys=str(HOME / ".ssh/authorized_keys"),
        process_factory=run_command,
        encoding=None,
    )
    await asyncio.Future()


asyncio.run(main())
