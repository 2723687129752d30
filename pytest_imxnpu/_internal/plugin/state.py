"""What the plugin keeps on pytest's config and items."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ..checks.context import Context
    from ..report.record import TestRecord
    from .baselines import Baselines
    from .demands import Demands
    from .markers import Variant
    from .session import LabSession

LAB: pytest.StashKey[LabSession] = pytest.StashKey()
DEMANDS: pytest.StashKey[Demands] = pytest.StashKey()
VARIANT: pytest.StashKey[Variant] = pytest.StashKey()
RECORD: pytest.StashKey[TestRecord] = pytest.StashKey()
CONTEXT: pytest.StashKey[Context] = pytest.StashKey()
BASELINES: pytest.StashKey[Baselines] = pytest.StashKey()
POSITION: pytest.StashKey[int] = pytest.StashKey()
USAGE_ERRORS: pytest.StashKey[list[str]] = pytest.StashKey()
GATE: pytest.StashKey[bool] = pytest.StashKey()
