"""Let a model's own parity limits hold in its other checks, whichever tests ran before them."""

import contextlib
from dataclasses import replace
from typing import Any

from ..errors import CannotJudge, CheckFailed
from ..report.record import TestRecord
from .deployment import Deployment
from .model import Model, deployment_of
from .parity import assert_parity


def establish_parity(model: Model, **keywords: Any) -> None:
    """Run this parity check off the record, unless the board has its answer. The short checks then go by it."""
    deployment = deployment_of(model)
    if "parity" not in deployment.memo:
        unrecorded = replace(deployment.context, record=TestRecord(), review=lambda _: [])
        twin = Deployment(unrecorded, deployment.prepared, deployment.delegate, deployment.threads)
        with contextlib.suppress(CheckFailed, CannotJudge):
            assert_parity(Model(twin), **keywords)
