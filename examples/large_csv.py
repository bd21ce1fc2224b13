"""Learn from a CSV file of any length. Memory holds one chunk, and what max_memory allows.

Usage: python large_csv.py [CHUNKS]. It needs pandas.
"""

import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from skforest import BoostedTreesRegressor

CHUNK = 10_000
rng = np.random.default_rng(0)


def trips(n_rows):
    km, hour = rng.gamma(2, 3, n_rows).round(1), rng.integers(0, 24, n_rows)
    weather = rng.choice(["dry", "rain", "snow", None], n_rows, p=[0.6, 0.25, 0.05, 0.1])
    pace = 2 + np.isin(hour, [8, 9, 17, 18]) + 0.5 * (weather == "rain") + 2 * (weather == "snow")
    minutes = (km * pace + rng.normal(3, 2, n_rows)).round(1)
    return pd.DataFrame({"km": km, "hour": hour, "weather": weather, "minutes": minutes})


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "trips.csv")
    for number in range(int(sys.argv[1]) if len(sys.argv) > 1 else 8):
        trips(CHUNK).to_csv(path, mode="a", header=number == 0, index=False)

    model = BoostedTreesRegressor(max_memory="20MB", random_state=0)
    for chunk in pd.read_csv(path, chunksize=CHUNK):
        model.partial_fit(chunk.drop(columns="minutes"), chunk["minutes"])
        print(f"{model.n_samples_seen_:,} rows: {len(pickle.dumps(model)) / 1e6:.1f} MB")

new = trips(5000)
print(f"R² on new trips: {model.score(new.drop(columns='minutes'), new['minutes']):.3f}")
