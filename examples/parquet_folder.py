"""Fit on all the rows of a folder of Parquet files, however large, within `max_memory`.

Usage: python parquet_folder.py [ROWS_PER_MONTH]. It needs pyarrow.
"""

import sys
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from skforest import BoostedTreesRegressor

n_rows = int(sys.argv[1]) if len(sys.argv) > 1 else 3000
rng = np.random.default_rng(0)

with tempfile.TemporaryDirectory() as folder:
    for month in range(1, 13):
        km, hour = rng.gamma(2, 3, n_rows).round(1), rng.integers(0, 24, n_rows)
        weather = rng.choice(["dry", "rain", None], n_rows, p=[0.6, 0.3, 0.1])
        pace = 2 + np.isin(hour, [8, 9, 17, 18]) + (weather == "rain")
        columns = {"km": km, "hour": hour, "weather": weather, "month": np.full(n_rows, month)}
        table = pa.table(columns | {"minutes": km * pace + rng.normal(3, 2, n_rows)})
        pq.write_to_dataset(table, folder, partition_cols=["month"])

    trips = ds.dataset(folder, partitioning="hive")  # nothing is read yet
    earlier, december = trips.filter(ds.field("month") < 12), trips.filter(ds.field("month") == 12)

    model = BoostedTreesRegressor(max_memory="200MB", random_state=0)
    model.fit(earlier, "minutes", timestamps="month")
    print(f"Learnt {model.n_samples_seen_:,} rows of {', '.join(model.feature_names_in_)}")
    print(f"R² in December: {model.score(december, 'minutes'):.3f}")
