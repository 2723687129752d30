"""NXP's Neutron converter: the one that belongs to the board's driver and firmware, and never another."""

import os
from collections.abc import Iterator, Sequence

from ..errors import ConversionError
from ..lab.converter_settings import NeutronConverter
from ..platforms.releases import RELEASES
from .child import Ending
from .converter import Converter, Job, identity_of, unavailable
from .destination import Destination
from .neutron_search import Candidate, program_at, programs_in, search, wheel_name


def find(destination: Destination) -> Converter | None:
    """An entry of the inventory for this BSP or SDK is taken at its word. Any other must show that it fits."""
    entries = [entry for entry in destination.settings.neutron if destination.fits(entry)]
    entries.sort(key=lambda entry: not (entry.bsp or entry.neutron_sdk))
    flags = next((entry.flags for entry in entries if not entry.path), ())
    for entry in entries:
        if entry.path and (entry.bsp or entry.neutron_sdk):
            return _converter(_declared(entry, destination), destination, entry.flags or flags)
    # One that does not answer --version, such as another system's build, is the last resort.
    last_resort = None
    for candidate, own_flags in _candidates(destination):
        if candidate.belongs_to(destination.stack):
            converter = _converter(candidate, destination, own_flags or flags)
            if not candidate.problem:
                return converter
            last_resort = last_resort or converter
    return last_resort


def needed(destination: Destination) -> str:
    """The converter to get, by the names under which NXP offers it."""
    stack = destination.stack
    if destination.neutron_sdk or (stack.version and not stack.flavour):
        return f"the converter of eIQ Neutron SDK {stack.version} (the SDK's archive, or the wheel eiq-neutron-sdk)"
    if stack.bsp not in RELEASES:
        return "the Neutron converter of the board's BSP or Neutron SDK"
    release = RELEASES[stack.bsp]
    offers = [f"the eIQ Toolkit's folder *Linux_{release.name[2:]}"] if stack.toolkit_folder else []
    offers += [f"the wheel {wheel_name(stack.flavour)}"] if stack.flavour else []
    offers += [f"version {stack.version}"] if stack.version else []
    return f"the Neutron converter for {release.name} ({', or '.join(offers) or 'NXP has not published which that is'})"


def missing(destination: Destination) -> ConversionError:
    evidence = [f"not taken: {candidate}" for candidate, _ in _candidates(destination)]
    cause = "Any other converter can make a file that runs without an error and returns garbage."
    if not (destination.bsp or destination.neutron_sdk):
        how = "Set bsp, or neutron_sdk, for this board in the inventory"
        if not destination.lease:
            how = f"Name it, as in {destination.platform.name}@6.12.34, or give --neutron-sdk"
        return unavailable(
            f"The BSP of {destination.name} is unknown, so no Neutron converter can be chosen.",
            f"{how}.",
            evidence,
            cause,
        )
    key = f'neutron_sdk: "{destination.neutron_sdk}"' if destination.neutron_sdk else f'bsp: "{destination.bsp}"'
    return unavailable(
        f"{destination.name} needs {needed(destination)}, and this host does not have it.",
        f"{destination.stack.hint} Get it from NXP, and name it in the inventory: "
        f"`converters: {{neutron: [{{{key}, path: /path/to/neutron-converter}}]}}`. "
        "Or pass a file that you converted as converted=.".strip(),
        evidence or ["none was found in the inventory, on PATH, in eIQ Toolkit or Neutron SDK folders, or as a wheel"],
        cause,
    )


def _candidates(destination: Destination) -> Iterator[tuple[Candidate, Sequence[str]]]:
    """With each, the flags that the inventory gives it. Entries for other boards need not exist on this host."""
    seen = set()
    for entry in destination.settings.neutron:
        if entry.path and (destination.fits(entry) or os.path.exists(entry.path)):
            for candidate in _at(entry):
                seen.add(candidate.place)
                yield candidate, entry.flags
    yield from ((found, ()) for found in search(destination.settings.search) if found.place not in seen)


def _at(entry: NeutronConverter) -> list[Candidate]:
    path = entry.path
    assert path
    files = [path, path.with_name(f"{path.name}.exe")] if path.name else []
    programs = [file for file in files if os.path.isfile(file)][:1] or programs_in(path)
    if not programs:
        problem = "holds no neutron-converter or neutron_compiler" if os.path.isdir(path) else "does not exist"
        raise unavailable(f"The inventory's Neutron converter, {path}, {problem}.", "Correct its path there.")
    return [program_at(program) for program in programs]


def _declared(entry: NeutronConverter, destination: Destination) -> Candidate:
    candidates = _at(entry)
    if len({os.path.dirname(candidate.place) for candidate in candidates}) == 1:
        return candidates[0]
    for candidate in candidates:
        if candidate.belongs_to(destination.stack):
            return candidate
    raise unavailable(
        f"{entry.path} holds several Neutron converters, and none is {needed(destination)}.",
        "Give the path of the program itself in the inventory.",
        (f"not taken: {candidate}" for candidate in candidates),
    )


def _converter(candidate: Candidate, destination: Destination, flags: Sequence[str]) -> Converter:
    def run(job: Job) -> Ending:
        # The converter's default target is a microcontroller.
        ours = ("--input", str(job.source), "--output", str(job.output), "--target", destination.platform.name)
        return job.run([*candidate.command, *ours, *flags])

    return Converter(title=str(candidate), identity=("neutron", *candidate.identity, *identity_of(flags)), run=run)
