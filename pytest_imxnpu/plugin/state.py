"""What the plugin keeps on pytest's config and items."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ..report.record import TestRecord
    from .demands import Demands
    from .markers import Variant
    from .session import LabSession

LAB: pytest.StashKey[LabSession] = pytest.StashKey()
DEMANDS: pytest.StashKey[Demands] = pytest.StashKey()
VARIANT: pytest.StashKey[Variant] = pytest.StashKey()
RECORD: pytest.StashKey[TestRecord] = pytest.StashKey()
