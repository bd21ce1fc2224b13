"""Explain a model of rents, draw it, and ship it to ONNX and Treelite.

It needs the extras "plot", "onnx" and "treelite", and pandas, shap and onnxruntime.
"""

import matplotlib.pyplot as plt
import numpy as np
import onnxruntime
import pandas as pd
import shap
import treelite

import skforest

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "area": rng.uniform(20, 140, 2000).round(),
        "district": rng.choice(["centre", "harbour", "hills", "airport"], 2000),
        "year built": rng.integers(1900, 2025, 2000).astype(float),
    }
)
per_metre = X["district"].map({"centre": 22, "harbour": 19, "hills": 14, "airport": 9})
rent = X["area"] * per_metre + 300 * (X["year built"] > 2000) + rng.normal(0, 80, 2000)
X.loc[::10, "year built"] = np.nan

model = skforest.BoostedTreesRegressor(max_depth=4, early_stopping=True, random_state=0)
model.fit(X, rent)
rows = X[:200]
predicted = model.predict(rows)

# See one tree, and how the loss fell.
print(skforest.export_text(model, max_depth=2))
skforest.plot_tree(model)
skforest.plot_history(model)

# Explain: a part for each column, and the base value last.
parts = model.predict_contributions(rows)
explanation = shap.Explanation(
    parts[:, :-1], base_values=parts[:, -1], data=rows.to_numpy(), feature_names=list(rows)
)
plt.figure(layout="tight")
shap.plots.beeswarm(explanation, show=False)
plt.figure(layout="tight")
shap.plots.waterfall(explanation[1], show=False)

# ONNX takes each column by name, and levels as strings.
session = onnxruntime.InferenceSession(skforest.to_onnx(model).SerializeToString())
(from_onnx,) = session.run(None, {name: rows[[name]].to_numpy() for name in rows})
print(f"ONNX differs by at most {abs(from_onnx - predicted).max():.1g}")

# Treelite takes a matrix, and levels by their position in its lists.
converted = skforest.to_treelite(model)
districts = pd.Index(converted.attributes["levels"]["district"])
matrix = rows.assign(district=districts.get_indexer(rows["district"])).to_numpy()
from_treelite = treelite.gtil.predict(converted, matrix).ravel()
print(f"Treelite differs by at most {abs(from_treelite - predicted).max():.1g}")

plt.show()
