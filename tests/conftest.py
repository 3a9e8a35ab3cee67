import signal
from contextlib import ExitStack
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import dclassify as dc

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _interruptible():
    """A shell starts background jobs with Ctrl-C ignored, and some tests press it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module", autouse=True)
def _scheduler_is_restored():
    """A file that leaves Dask's scheduler changed fails itself, and spares the files after it."""
    before = dask.config.get("scheduler", None)
    with dask.config.set(scheduler=before):
        yield
        assert dask.config.get("scheduler", None) == before


@pytest.fixture(scope="session")
def shared_table():
    """Reads a benchmark table by name, or skips the test where the tables are absent."""

    def read(name):
        path = SHARED_DATA / f"{name}.parquet"
        if not path.exists():
            pytest.skip(f"needs the benchmark table {name}")
        return pd.read_parquet(path)

    return read


@pytest.fixture(scope="session")
def _two_workers():
    with dc.connect(workers=2, set_as_default=False) as client:
        yield client


@pytest.fixture
def on_cluster(_two_workers):
    """`with on_cluster():` runs its body on two worker processes."""
    return _two_workers.as_current


@pytest.fixture
def cluster(_two_workers):
    """The whole test runs on two worker processes."""
    with _two_workers.as_current():
        yield _two_workers


@pytest.fixture
def patch_everywhere(_two_workers, monkeypatch):
    """Sets a module's constant here and on the workers, since one of them leads the rounds."""
    with ExitStack() as stack:

        def patch(module, name, value):
            usual = getattr(module, name)
            stack.callback(_two_workers.run, lambda: setattr(module, name, usual))
            _two_workers.run(lambda: setattr(module, name, value))
            monkeypatch.setattr(module, name, value)

        yield patch


@pytest.fixture
def small_blocks():
    """Gives even a small table several blocks."""
    with dask.config.set({"dclassify.block-rows": 64}):
        yield


@pytest.fixture
def light_portfolio(monkeypatch):
    """Two quick candidates, for tests that fit the automatic model among all the others."""
    from dclassify.selection.auto.candidates import CANDIDATES, Recipe
    from dclassify.selection.auto.portfolio import PORTFOLIOS

    kinds = dc.GradientBoostingClassifier, dc.GradientBoostingRegressor
    boosting = Recipe(*(kind(n_estimators=4, learning_rate=0.5) for kind in kinds))
    monkeypatch.setitem(CANDIDATES, "gradient boosting", boosting)
    monkeypatch.setitem(CANDIDATES, "SVM", Recipe(dc.SVC(), dc.SVR()))
    for task in PORTFOLIOS:
        monkeypatch.setitem(PORTFOLIOS, task, ("gradient boosting", "SVM"))


@pytest.fixture
def messy():
    """400 rows with text, gaps and dates, three classes in `target` and a number in `amount`."""
    random = np.random.default_rng(0)
    n = 400
    size, noise = random.normal(size=(2, n))
    colour = random.choice(["red", "green", "blue", "grey"], n)
    signal = size + (colour == "red") * 1.5 + 0.3 * random.normal(size=n)
    return pd.DataFrame(
        {
            "size": np.where(random.random(n) < 0.05, np.nan, size.round(1)),
            "noise": noise.round(1),
            "colour": pd.Series(colour).mask(random.random(n) < 0.05),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 30, n), "D"),
            "amount": 10 * signal,
            "target": np.array(["low", "mid", "top"])[np.digitize(signal, [-0.2, 0.9])],
        }
    )
