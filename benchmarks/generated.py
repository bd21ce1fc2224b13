"""Seeded tables of any length, so that the benchmarks need no download."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import make_classification

from benchmarks.tasks import Task


def _drawn(log_odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random(len(log_odds)) < expit(log_odds)).astype(int)


def dense(n_rows: int, seed: int = 0) -> Task:
    """28 float32 columns, of which 18 act on two noisy classes, alone and in pairs."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 28), np.float32)
    pairs = np.einsum("ij,ij->i", X[:, 0:10:2], X[:, 1:10:2])
    waves = np.cos(2 * X[:, 10:14] + 1).sum(axis=1)
    slopes = X[:, :10].sum(axis=1) / 3 + np.tanh(X[:, 14:18]).sum(axis=1) / 2
    return Task("dense", X, _drawn(0.7 * pairs + waves + slopes, rng), 2)


def mixed(n_rows: int) -> Task:
    """A regression on 8 numbers with gaps, and on columns of 4, 30 and 200 uneven levels."""
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((n_rows, 8))
    y = np.abs(numbers[:, 0]) + numbers[:, 1] * numbers[:, 2] + rng.normal(0, 0.5, n_rows)
    X = pd.DataFrame(np.where(rng.random(numbers.shape) < 0.05, np.nan, numbers)).add_prefix("x")
    for n_levels in (4, 30, 200):
        codes = (n_levels * rng.random(n_rows) ** 2).astype(int)
        y += rng.standard_normal(n_levels)[codes] * (1 + numbers[:, 3] / 2)
        X[f"of_{n_levels}"] = pd.Categorical.from_codes(codes, [f"l{n}" for n in range(n_levels)])
    return Task("mixed", X, y)


def clusters(n_rows: int) -> Task:
    """Five classes of three clusters each, in 16 columns."""
    X, y = make_classification(
        n_rows, 16, n_informative=10, n_classes=5, n_clusters_per_class=3, random_state=0
    )
    return Task("clusters", X.astype(np.float32), y, 5)


def words(n_rows: int, n_words: int = 50_000, length: int = 60) -> Task:
    """Sparse counts of words that follow Zipf's law. The 500 commonest decide the class."""
    rng = np.random.default_rng(0)
    drawn = np.exp(rng.uniform(0, np.log(n_words), n_rows * length)).astype(np.int32) - 1
    starts = np.arange(n_rows + 1, dtype=np.int32) * length
    X = sparse.csr_matrix((np.ones(len(drawn), np.float32), drawn, starts), (n_rows, n_words))
    X.sum_duplicates()
    log_odds = X[:, :500].sign() @ rng.standard_normal(500)
    return Task("words", X, _drawn(log_odds - np.median(log_odds), rng), 2)


def drifting(n_rows: int) -> Task:
    """A boundary that turns slowly through a full circle, and flips half-way."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 8), np.float32)
    angle = np.linspace(0, 2 * np.pi, n_rows) + np.pi * (np.arange(n_rows) > n_rows // 2)
    log_odds = 4 * (np.cos(angle) * X[:, 0] + np.sin(angle) * X[:, 1]) + X[:, 2] * X[:, 3]
    return Task("turning", X, _drawn(log_odds, rng), 2)


def seasons(n_rows: int) -> Task:
    """Hourly demand with its time stamp: a daily and a weekly rhythm on a rising trend."""
    rng, hour = np.random.default_rng(0), np.arange(n_rows)
    warmth = np.sin(hour / 1400) + rng.normal(0, 0.3, n_rows)
    X = pd.DataFrame({"time": hour, "hour": hour % 24, "day": hour // 24 % 7, "warmth": warmth})
    rhythm = 2 + np.sin(hour * np.pi / 12) * (X["day"].to_numpy() < 5) + np.square(warmth)
    return Task("seasons", X, rhythm * (1 + hour / n_rows) + rng.normal(0, 0.3, n_rows))
