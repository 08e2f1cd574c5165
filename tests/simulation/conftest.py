import pytest

from simulation.rig import Rig
from simulation.storage import scratch


@pytest.fixture
def rig(app):
    with scratch(app.client.db) as storage:
        yield Rig(storage)
