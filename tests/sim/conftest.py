import pytest


@pytest.fixture(autouse=True)
def _no_diagnosis(monkeypatch):
    """Most tests here fail on purpose. The run of the known-good model that would follow is tested elsewhere."""
    monkeypatch.setattr("pytest_imxnpu._internal.plugin.diagnosis.diagnose", lambda *_: None)
