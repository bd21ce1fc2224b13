"""Measure skforest beside its peers, and fill in a copy of docs/performance.md."""

import argparse
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import accuracy, cluster, report, resources, speed, streams
from benchmarks.plan import FULL, SMOKE, USUAL, Plan
from benchmarks.tasks import read_folder

SECTIONS = {
    "accuracy": accuracy.at_defaults,
    "speed": speed.fit_and_predict,
    "contributions": speed.contributions,
    "scaling": resources.scaling,
    "memory": resources.peak_memory,
    "size": resources.pickle_size,
    "one-pass": streams.one_pass,
    "update": streams.update,
    "drift": streams.drift,
    "rate": streams.rate,
    "cluster-accuracy": cluster.accuracy,
    "cluster-speed": cluster.speed,
    "cluster-memory": cluster.larger_than_memory,
}


def parse() -> tuple[list[str], Plan]:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    add("--tables", type=Path, metavar="FOLDER", help="Parquet tables with a column 'target'")
    add("--drifting", nargs="+", default=[], metavar="NAME", help="the tables that are streams")
    add("--threads", type=int, default=2, help="for every library (default: 2)")
    add("--out", type=Path, default=Path("build/benchmarks"), help="(default: %(default)s)")
    add("--smoke", dest="sizes", action="store_const", const=SMOKE, help="tiny sizes, as a test")
    add("--full", dest="sizes", action="store_const", const=FULL, help="whole tables; slow")
    given = parser.parse_args()

    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)!r}")
    tables = read_folder(given.tables) if given.tables else {}
    if given.tables and not tables:
        parser.error(f"{given.tables} holds no Parquet table")
    if unknown := set(given.drifting) - set(tables):
        parser.error(f"--tables has no table {min(unknown)!r}")
    drifting = [tables.pop(name) for name in given.drifting]
    plan = Plan(given.sizes or USUAL, list(tables.values()), drifting, given.threads, given.out)
    return given.sections or list(SECTIONS), plan


def main() -> None:
    sections, plan = parse()
    threadpool_limits(plan.threads)  # HistGradientBoosting has no n_jobs
    page = report.Page(plan.out)
    page.fill("machine", [report.machine(plan.threads)])
    for name in sections:
        start = time.perf_counter()
        page.fill(name, SECTIONS[name](plan))
        print(f"({name} took {time.perf_counter() - start:.0f} s)\n", flush=True)
    print(f"Wrote {page.path}")


if __name__ == "__main__":
    main()
