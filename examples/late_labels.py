"""Serve predictions on one thread, while another learns the labels that come a day late."""

import queue
import threading
from collections import deque
from datetime import timedelta

import numpy as np

from skforest import BoostedTreesClassifier

rng = np.random.default_rng(0)
START, DELAY = np.datetime64("2025-03-01T00"), 24


def payments(hour, n_rows=40):
    """On the fifth day, fraud moves from the first column to the second."""
    X = rng.normal(size=(n_rows, 4))
    is_fraud = X[:, int(hour >= 4 * 24)] + rng.normal(0, 0.3, n_rows) > 0.5
    return X, is_fraud, np.full(n_rows, START + hour)


X, y, _ = payments(0, 2000)
model = BoostedTreesClassifier(
    n_estimators=50, half_life=timedelta(days=1), label_delay=timedelta(hours=DELAY), random_state=0
)
stale = model.fit(X, y).freeze()
labelled = queue.Queue(maxsize=2)


def learn():
    for X, y, times in iter(labelled.get, None):
        model.partial_fit(X, y, timestamps=times)


learner = threading.Thread(target=learn)
learner.start()
unlabelled, errors = deque(), []
for hour in range(10 * 24):
    X, y, times = payments(hour)
    errors.append([np.mean(served.predict(X) != y) for served in (stale, model)])
    unlabelled.append((X, y, times))
    if len(unlabelled) > DELAY:
        labelled.put(unlabelled.popleft())
labelled.put(None)
learner.join()

print("The loss rose after", model.drift_points_, "rows")
for day, (before, now) in enumerate(np.reshape(errors, (-1, 24, 2)).mean(axis=1), 1):
    print(f"Day {day}: error of the stale model {before:.3f}, of the stream {now:.3f}")
