"""What one run measures on: its tables, and how much of them."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import generated
from benchmarks.tasks import Task


@dataclass(frozen=True)
class Sizes:
    table_rows: int  # taken from a table for accuracy, one pass and update
    table_cells: int  # the same, which shortens very wide tables
    forest_rows: int  # in the forests' speed contest
    boosting_rows: int  # in boosting's, and for scaling and memory
    stream_rows: int  # taken from the start of a drifting stream
    catboost_width: int  # columns times outputs, past which its defaults take many minutes
    tree_share: float = 1.0  # of the stated numbers of trees
    seconds: float = 1.0  # for which a timing is repeated


ALL = sys.maxsize
USUAL = Sizes(20_000, 2_000_000, 100_000, 1_000_000, 12_000, 2000)
FULL = replace(USUAL, table_rows=ALL, table_cells=ALL, stream_rows=ALL, catboost_width=ALL)
SMOKE = Sizes(1500, 300_000, 1500, 3000, 300, 100, tree_share=0.05, seconds=0.0)


@dataclass(frozen=True)
class Plan:
    sizes: Sizes
    given_tables: list[Task]
    given_streams: list[Task]
    threads: int
    out: Path

    def trees(self, stated: int) -> int:
        return max(2, round(stated * self.sizes.tree_share))

    def samples(self, tables: list[Task]) -> list[Task]:
        """A random sample of each table or, if there is none, generated ones."""
        rows, cells = self.sizes.table_rows, self.sizes.table_cells
        if not tables:
            n_rows = min(rows, 100_000)
            return [generated.dense(n_rows), generated.mixed(n_rows), generated.clusters(n_rows)]
        return [table.shuffled()[: min(rows, cells // table.X.shape[1])] for table in tables]

    def longest(self, count: int) -> list[Task]:
        return sorted(self.given_tables, key=len, reverse=True)[:count]

    def streams(self) -> list[Task]:
        rows = self.sizes.stream_rows
        streams = self.given_streams or [generated.drifting(min(rows, 50_000))]
        return [stream[:rows] for stream in streams]
