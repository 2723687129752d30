"""What the lines in a board's log mean."""

import re

from ..findings import Finding


def read_log(text: str) -> list[Finding]:
    return [
        Finding(
            code="microcode-mismatch",
            blame="stack",
            message="The Neutron driver says that the model was converted for another microcode version.",
            evidence=(line.strip(),),
            cause="The converter does not match the board's driver and firmware. The model runs and returns garbage.",
            next_step="Convert the model with the converter of the board's BSP or Neutron SDK.",
        )
        for line in re.findall(r"^.*microcode version mismatch.*$", text, re.IGNORECASE | re.MULTILINE)[:1]
    ]
