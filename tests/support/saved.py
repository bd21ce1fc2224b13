"""The models in tests/saved: what they learnt, and how far they had got."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from support.estimators import mixed_rows, outputs, plain_rule

import skforest

SAVED = Path(__file__).parents[1] / "saved"
PUBLIC_CLASSES = [c for name in skforest.__all__ if isinstance(c := getattr(skforest, name), type)]


def sparse_rows():
    X, y = plain_rule()
    return sparse.csr_array(X * (X > 2)), y


FORMS = {"dense": plain_rule, "categorical": mixed_rows, "sparse": sparse_rows}
# Parameters, and how many of the 200 rows `fit` learns before `partial_fit` gets the rest.
STAGES = {
    "fitted": ({}, 200),
    "mid_stream": ({}, 0),
    "past_the_store": ({"replay_size": 60}, 0),
    "without_a_store": ({"replay_size": 0}, 0),
    "forgetting": ({"half_life": 50}, 0),
    "forgetting_automatically": ({"half_life": "auto"}, 0),
    "updated": ({}, 80),
    "frozen": ({"replay_size": 60}, 0),
}


def saved_models(version, name):
    """By form and stage: the model's pickle, and what it predicted for its rows."""
    return pickle.loads(lzma.decompress((SAVED / f"format_{version}" / f"{name}.xz").read_bytes()))


def rows_for(cls):
    """What the model file of this class learnt."""
    if hasattr(cls, "transform"):
        X = pd.DataFrame(np.random.RandomState(0).uniform(1, 9, (500, 2)), columns=["a", "b"])
        return X, X["a"] > 2 * X["b"]
    X, y = mixed_rows()
    if cls.__name__.endswith("Survival"):
        y = np.rec.fromarrays([y == 1, 10.0 - 5 * y + np.arange(len(y)) % 4], names="event,time")
    return X, y


def results(model, X):
    """Predictions or, for a deriver, the columns that it adds."""
    if hasattr(model, "transform"):
        return model.transform(X).iloc[:, X.shape[1] :].to_numpy(float)
    return outputs(model, X)
