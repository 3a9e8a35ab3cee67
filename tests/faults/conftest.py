import pytest

from scenarios.faults import Trials
from scenarios.processes import Processes, Saboteur


@pytest.fixture(scope="session")
def trials(tmp_path_factory):
    return Trials(tmp_path_factory.mktemp("table"), n_rows=1000)


@pytest.fixture
def processes():
    """A scheduler without workers."""
    with Processes(n_workers=0) as processes:
        yield processes


@pytest.fixture
def client(processes):
    with Saboteur(processes.address, set_as_default=False) as client:
        yield client


@pytest.fixture
def two_workers(processes):
    processes.add_worker(name="a")
    processes.add_worker(name="b")
