"""What one run measures on, and its clock."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import generated
from benchmarks.tasks import Task, read

# The public tables by their use. A table of any other name is an everyday one.
GROUPS = {
    "everyday": "adult amazon_access ames bank_marketing california_housing concrete diamonds "
    "higgs_7k hitters house_sales magic oj pima polish_bankruptcy sacramento vehicle_fraud",
    "long": "flights covertype_93k diamonds",
    "classes": "letter covertype_93k mnist_5k",
    "drifting": "electricity noaa_weather insects_gradual",
    "dated": "metro_traffic bike_sharing",
    "unused": "motor_claims rialto sms_spam vic_elec",
}
# What stands in for a group of which the folder has no table.
GENERATED = {
    "everyday": [generated.dense, generated.mixed],
    "long": [generated.mixed, generated.clusters],
    "classes": [generated.clusters],
    "drifting": [generated.drifting],
    "dated": [generated.seasons],
}
# A table with more columns than this gives fewer rows in proportion.
WIDE = 200


@dataclass(frozen=True)
class Plan:
    folder: Path | None
    threads: int
    out: Path
    is_smoke: bool

    def rows(self, stated: int) -> int:
        return min(stated, 600) if self.is_smoke else stated

    def trees(self, stated: int) -> int:
        return 2 if self.is_smoke else stated

    @property
    def defaults(self) -> dict[str, int]:
        """The parameters of a model that is said to be at its defaults."""
        return {"n_estimators": 2} if self.is_smoke else {}

    def tables(self, group: str, n_rows: int) -> Iterator[Task]:
        """At most so many rows of each: a random sample or, of a stream, the first."""
        n_rows, names = self.rows(n_rows), GROUPS[group].split()
        paths = {path.stem: path for path in self.folder.glob("*.parquet")} if self.folder else {}
        if group == "everyday":
            names += sorted(set(paths) - set(" ".join(GROUPS.values()).split()))
        if not (names := [name for name in names if name in paths]):
            yield from (make(min(n_rows, 20_000)) for make in GENERATED[group])
        for name in names[: 1 if self.is_smoke else None]:
            table = read(paths[name])
            table = table if group in ("drifting", "dated") else table.shuffled()
            yield table[: min(n_rows, n_rows * WIDE // table.X.shape[1])]

    def fastest(self, budget: float, call: Callable[..., Any], *arguments: Any) -> float:
        """The seconds of the quickest call, of as many as begin within `budget` seconds."""
        end = time.perf_counter() + budget * (not self.is_smoke)
        best = timed(call, *arguments)[1]
        while time.perf_counter() < end:
            best = min(best, timed(call, *arguments)[1])
        return best


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result of one call, and its seconds."""
    start = time.perf_counter()
    result = call(*arguments)
    return result, time.perf_counter() - start
