import pytest
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from tests.conftest import _load


@pytest.fixture(autouse=True)
def _real_hydra(monkeypatch):
    """Undoes the two shortcuts of tests/conftest.py, so that commands meet the Hydra that users have."""
    monkeypatch.delattr(ConfigStore, "__deepcopy__")
    monkeypatch.setattr(OmegaConf, "load", staticmethod(_load))
