"""What the rest of the board does during a measurement: a pinned governor, and a command in the background."""

import contextlib
from collections.abc import Iterator, Sequence

from ..errors import BoardError, ConfigError, did_you_mean
from ..findings import Finding
from ..platforms import paths
from .client import Refused
from .lease import Lease

Command = str | Sequence[str]

# Time for a background command to get going, or to fail.
_SETTLE_SECONDS = 1


@contextlib.contextmanager
def surroundings(
    lease: Lease, *, governor: str | None = None, background: Command | None = None
) -> Iterator[list[Finding]]:
    """Gives findings, which are complete once it has ended. On a simulated board both are only simulated."""
    findings: list[Finding] = []
    with contextlib.ExitStack() as stack:
        if governor is not None:
            findings += _cannot_pin(lease, governor)
        pin = None if findings else governor
        if lease.simulated:
            lease.simulated_surroundings = {"governor": pin, "busy": background is not None}
            stack.callback(lease.simulated_surroundings.clear)
        else:
            if pin:
                stack.enter_context(_pinned(lease, pin))
            if background is not None:
                stack.enter_context(_running(lease, background, findings))
        yield findings


def _cannot_pin(lease: Lease, governor: str) -> list[Finding]:
    files = lease.read_files([paths.GOVERNOR, paths.GOVERNORS])
    if paths.GOVERNOR not in files:
        return [
            Finding(
                code="governor-unpinned",
                severity="note",
                blame="lab",
                message=f"{lease.name} shows no CPU governor, so none was pinned.",
                cause="Its clock is fixed, as on the i.MX 93, or a container hides it.",
            )
        ]
    offered = files.get(paths.GOVERNORS, governor).split()
    if governor not in offered:
        raise ConfigError(f"{lease.name} has no governor {governor!r}. {did_you_mean(governor, offered)}")
    return []


@contextlib.contextmanager
def _pinned(lease: Lease, governor: str) -> Iterator[None]:
    try:
        lease.client.call("pin_governor", "pinning its governor", pattern=paths.ALL_GOVERNORS, governor=governor)
    except Refused as refusal:
        raise BoardError(
            Finding(
                code="governor-unpinned",
                blame="lab",
                message=f"{lease.name} could not set its CPU governor to {governor}: {refusal}.",
                cause="Only root may, and a container has /sys read-only.",
                next_step="Log in as root, or set the governor outside the tests and leave the argument out.",
            )
        ) from None
    try:
        yield
    finally:
        if lease.client.alive:  # Otherwise the board has restored it on its own.
            lease.client.call("restore_governor", "restoring its governor")


@contextlib.contextmanager
def _running(lease: Lease, command: Command, findings: list[Finding]) -> Iterator[None]:
    words = command if isinstance(command, str) else [str(word) for word in command]
    try:
        lease.client.call("start_background", "starting a background command", command=words, timeout=_SETTLE_SECONDS)
    except Refused as refusal:
        findings.append(_no_load(command, "could not be started", str(refusal)))
        yield
        return
    try:
        yield
    finally:
        if lease.client.alive:
            ended = lease.client.call("stop_background", "ending a background command").header
            if ended["returncode"] is not None:
                how = f"ended with exit status {ended['returncode']} before the measurement did"
                findings.append(_no_load(command, how, *ended["output"].splitlines()[-8:]))


def _no_load(command: Command, what: str, *evidence: str) -> Finding:
    return Finding(
        code="inconclusive",
        blame="config",
        message=f"The background command {what}, so the model was not under its load.",
        evidence=(f"command: {command}", *(line[:300] for line in evidence)),
        next_step="Give a command that keeps running in the foreground. It is ended for you.",
    )
