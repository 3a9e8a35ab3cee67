"""Prepare a worker before it takes work: `dask worker ADDRESS --preload workers/preload.py`.

It holds BLAS to one thread, and compiles the kernels by fitting every learner to a tiny table.
Numba keeps machine code on disk, so only a host's first worker compiles, while the others wait.
`python workers/preload.py` does the same ahead of time.
"""

import asyncio
import os
import tempfile
import warnings
from pathlib import Path

import dask
import locket
import numpy as np
import pandas as pd
import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
from sklearn.base import is_regressor
from threadpoolctl import threadpool_limits

import dclassify as dc

N_ROWS = 200


async def dask_setup(worker):
    threadpool_limits(1)
    # Off the event loop, which has to answer the worker's nanny meanwhile.
    await asyncio.to_thread(compile_kernels)


def compile_kernels():
    # Numba's cache can be damaged when two processes write to it at once.
    lock = Path(tempfile.gettempdir(), f"dclassify-kernels-{os.getuid()}.lock")
    with locket.lock_file(lock), warnings.catch_warnings(action="ignore"):
        table = _table()
        for strategy in ("replicate", "partition"):
            settings = {"strategy": strategy, "threads": 1, "progress": False}
            with dask.config.set({f"dclassify.{key}": value for key, value in settings.items()}):
                for model in _models():
                    model.fit(table, "size" if is_regressor(model) else "kind").predict(table)


def _models():
    return [
        dc.BaggingClassifier(n_estimators=2),
        dc.BaggingRegressor(n_estimators=2),
        dc.BoostingClassifier(dc.DecisionTreeClassifier(max_depth=2), n_estimators=2),
        dc.GradientBoostingClassifier(n_estimators=2),
        dc.GradientBoostingRegressor(n_estimators=2),
        dc.SVC(),
        dc.SVR(),
        dc.SupportBallMachine(max_balls=20),
        dc.KNeighborsClassifier(),
        dc.NeuralNetworkClassifier(n_hidden=2, solver="adam", max_iter=2),
        dc.RBFNetworkClassifier(max_units=4),
        dc.NaiveBayesClassifier(links="tree"),
        dc.RuleClassifier(),
    ]


def _table():
    random = np.random.default_rng(0)
    size, noise = random.normal(size=(2, N_ROWS))
    return pd.DataFrame(
        {
            "size": size,
            "noise": np.where(noise > 1.5, np.nan, noise),
            "colour": random.choice(["red", "green", "blue"], N_ROWS),
            "kind": np.digitize(size + noise / 2, [-0.5, 0.5]),
        }
    )


if __name__ == "__main__":
    compile_kernels()
