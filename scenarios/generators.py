"""Tables of three kinds whose best possible answers are known.

Each function gives a matrix and a score. `labelled` turns the score into the chance of class 1.
"""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit


def curved(random, n_rows):
    """A smooth rule of 5 of 16 normal columns, with products and waves."""
    X = random.standard_normal((n_rows, 16), dtype=np.float32)
    return X, X[:, 0] + 0.6 * X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + 0.7 * np.abs(X[:, 4])


def oblique(random, n_rows):
    """A ring in a plane that lies askew to all of 12 correlated columns."""
    hidden = random.standard_normal((n_rows, 12), dtype=np.float32)
    mixing = np.eye(12) + 0.25 * np.random.default_rng(0).normal(size=(12, 12))
    radius = np.hypot(hidden[:, 0] - 0.5, hidden[:, 1])
    return hidden @ mixing.astype(np.float32), -3 * np.abs(radius - 2)


def islands(random, n_rows):
    """Twelve separate bumps in 3 of 8 uniform columns."""
    X = random.random((n_rows, 8), dtype=np.float32)
    peaks = np.random.default_rng(0).random((12, 3), dtype=np.float32)
    bumps = (np.exp(-30 * np.square(X[:, :3] - peak).sum(axis=1)) for peak in peaks)
    return X, 5 * sum(bumps)


GENERATORS = {"curved": curved, "oblique": oblique, "islands": islands}


def labelled(name, n_rows, share=0.5, sharpness=1.0, seed=0):
    """A frame in which about `share` of the rows are of class 1, and each row's chance of that."""
    _, scores = GENERATORS[name](np.random.default_rng(0), 200_000)
    offset = brentq(lambda at: expit(sharpness * scores + at).mean() - share, -99, 99)
    random = np.random.default_rng(seed + 1)
    X, scores = GENERATORS[name](random, n_rows)
    chances = expit(sharpness * scores + offset)
    target = (random.random(n_rows) < chances).astype(np.int32)
    return pd.DataFrame(X).add_prefix("x").assign(target=target), chances
