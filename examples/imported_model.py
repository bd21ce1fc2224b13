"""Take over a LightGBM model, and keep it up to date when the customers change.

It needs LightGBM and the extra `treelite`.
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

import skforest

rng = np.random.default_rng(0)


def customers(n_rows, has_rival):
    """Once a rival has opened in the north, its customers there leave too."""
    X = pd.DataFrame({"months": rng.integers(1, 60, n_rows), "calls": rng.poisson(2, n_rows)})
    X["region"] = pd.Categorical(rng.choice(["north", "south", "west"], n_rows))
    risk = X["calls"] - X["months"] / 10 + 5 * has_rival * (X["region"] == "north")
    return X, risk + rng.logistic(size=n_rows) / 2 > 0


source = LGBMClassifier(verbose=-1).fit(*customers(5000, has_rival=False))
model = skforest.from_model(source)

X, left = customers(3000, has_rival=True)
gap = np.abs(model.predict_proba(X) - source.predict_proba(X)).max()
print(f"as imported, it differs from LightGBM by at most {gap:.0e}")
print("one request:", model.predict_proba({"months": 30, "calls": 1, "region": "north"}).round(2))

for _ in range(10):
    model.partial_fit(*customers(300, has_rival=True))
print(f"accuracy now: LightGBM {source.score(X, left):.2f}, updated {model.score(X, left):.2f}")
