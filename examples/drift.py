"""A rule changes twice in mid-stream, and only a model that forgets keeps up.

It needs the extra "plot".
"""

import matplotlib.pyplot as plt
import numpy as np

from skforest import RandomForestClassifier

rng = np.random.default_rng(0)
X = rng.normal(size=(12_000, 5))
deciding = np.arange(len(X)) // 4000
y = X[np.arange(len(X)), deciding] + 0.5 * X[:, 4] + rng.normal(0, 0.2, len(X)) > 0

_, ax = plt.subplots(layout="constrained")
for half_life in (None, 300, "auto"):
    model = RandomForestClassifier(30, half_life=half_life, random_state=0)
    for start in range(0, len(X), 200):
        model.partial_fit(X[start : start + 200], y[start : start + 200], classes=[False, True])
    rows_seen, loss = model.stream_loss_.T
    ax.plot(rows_seen, loss, label=f"half_life={half_life!r}")
    print(f"Drift after {model.drift_points_} rows", end="; ")
    print(f"half_life={half_life!r}: mean loss {loss.mean():.3f}")
ax.set(xlabel="Rows seen", ylabel="Brier score on rows not yet learnt")
ax.legend()
plt.show()
