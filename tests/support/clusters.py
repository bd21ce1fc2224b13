"""A mixed table in partitions, and small estimators for a cluster."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed
from support.estimators import Subject, outputs

import skforest.dask


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    a, b, codes = rng.normal(size=n_rows), rng.normal(size=n_rows), rng.integers(0, 5, n_rows)
    target = (a * b + codes % 2 + rng.normal(0, 0.5, n_rows) > 0.5).astype(int)
    levels = np.array(list("vwxyz"), object)[codes]
    return pd.DataFrame({"a": a, "b": np.where(b > 2, np.nan, b), "level": levels}), target


(FRAME, y), (NEW, Y_NEW) = table(3000, 0), table(2000, 1)


def lazy(frame, target, cuts=(0, 1500)):
    whole = frame.assign(target=target)
    parts = [delayed(whole.iloc[a:b]) for a, b in zip(cuts, [*cuts[1:], None], strict=True)]
    rows = dd.from_delayed(parts, whole.iloc[:0])
    return rows.drop(columns="target"), rows["target"]


def chunked(*arrays, size=300):
    return [da.from_array(array, (size, *array.shape[1:])) for array in arrays]


def new(name, **parameters):
    small = {"max_depth": 3, "n_estimators": 3} if name.startswith("Boosted") else {}
    plain = Subject(name).new(**small | parameters)
    return getattr(skforest.dask, name)(**plain.get_params())


def loss(model):
    return np.mean(np.square(outputs(model, NEW) - Y_NEW))
