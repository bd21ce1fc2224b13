"""Train on Parquet files with a Dask cluster, and go on learning without it.

It needs the extra "dask".
"""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from skforest.dask import BoostedTreesRegressor


def sales(seed, n_rows=10_000):
    rng = np.random.default_rng(seed)
    price, shop = rng.uniform(1, 9, n_rows), rng.choice(["mall", "station", "village"], n_rows)
    sold = rng.poisson(np.where(shop == "station", 90, 40) / price)
    return pd.DataFrame({"price": price, "shop": shop, "sold": sold})


if __name__ == "__main__":
    # Client(address) would join a cluster that is already running.
    cluster = Client(n_workers=2, host="127.0.0.1", dashboard_address=None)
    with cluster, tempfile.TemporaryDirectory() as folder:
        for month in range(6):
            sales(month).to_parquet(Path(folder, f"{month}.parquet"))
        rows = dd.read_parquet(folder)
        X, y = rows.drop(columns="sold"), rows["sold"]

        model = BoostedTreesRegressor(
            loss="poisson", n_estimators=10, learning_rate=0.4, max_depth=4
        )
        model.fit(X, y)
        print(f"R² {model.score(X, y):.3f}, mean forecast {model.predict(X).mean().compute():.1f}")

    local, latest = model.to_local(), sales(6)
    local.partial_fit(latest.drop(columns="sold"), latest["sold"])
    print(f"{local.n_samples_seen_:,} rows learnt")
