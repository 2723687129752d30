"""A command of the user's own, from the inventory."""

import shutil
from pathlib import Path

from ..graph.provenance import target_of
from ..lab.converter_settings import PLACEHOLDER
from .child import Ending
from .converter import Converter, Job, identity_of, unavailable
from .destination import Destination


def find(destination: Destination) -> Converter | None:
    entries = (entry for entry in destination.settings.commands if entry.platform == destination.platform.name)
    entry = next(filter(destination.fits, entries), None)
    if entry is None:
        return None
    name, *arguments = entry.command
    is_path = name != Path(name).name
    program = shutil.which(str(entry.cwd / Path(name).expanduser()) if is_path else name)
    if not program:
        raise unavailable(
            f"The inventory's converter command, {name}, was not found or is not executable.",
            "Correct it there. A script beside the inventory is written ./NAME.",
        )
    if not destination.bsp and any("{bsp}" in word for word in arguments):
        raise unavailable(
            f"The inventory's converter command needs the BSP of {destination.name}, which is unknown.",
            "Set bsp for this board in the inventory.",
        )
    platform = destination.platform
    facts = {"target": target_of(platform), "platform": platform.name, "bsp": destination.bsp or ""}
    words = [str(Path(program).absolute()), *arguments]

    def run(job: Job) -> Ending:
        values = {**facts, "source": str(job.source), "output": str(job.output)}
        return job.run([PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), w) for w in words], entry.cwd)

    return Converter(
        title=f"the command {name}",
        identity=("command", destination.software, *facts.values(), str(entry.cwd), *identity_of(words, entry.cwd))
        if entry.cache
        else None,
        run=run,
        next_step="Read its log, and check the command in the inventory.",
    )
