"""Spares tests of the simulator and of timing the work that other tests are about."""

import pytest

from pytest_imxnpu.inputs import samples
from pytest_imxnpu.inputs.seeded import seeded_arrays
from pytest_imxnpu.plugin import diagnosis

_DRAWN = {}


def _drawn_once(graph, seed):
    if (key := (graph.sha256, seed)) not in _DRAWN:
        _DRAWN[key] = seeded_arrays(graph, seed)
    return tuple(array.copy() for array in _DRAWN[key])


@pytest.fixture(autouse=True)
def shortcuts(monkeypatch):
    """Each seeded input is drawn once, and no failure is followed by a run of the known-good model."""
    monkeypatch.setattr(samples, "seeded_arrays", _drawn_once)
    monkeypatch.setattr(diagnosis, "diagnose", lambda *_: None)
