"""Measure skforest beside its peers, and fill in a copy of docs/performance.md."""

import argparse
import multiprocessing
import time
from pathlib import Path

from benchmarks import accuracy, cluster, cost, memory, report, speed, streams
from benchmarks.plan import Plan
from benchmarks.sections import Section, measure

# By name, with about the seconds that each takes on two cores.
SECTIONS: dict[str, tuple[Section, int]] = {
    "forest-speed": (speed.forests, 55),
    "boosting-speed": (speed.boosting, 90),
    "accuracy": (accuracy.at_defaults, 110),
    "loss-and-time": (cost.loss_and_time, 70),
    "classes": (speed.many_classes, 35),
    "threads": (speed.threads, 30),
    "contributions": (speed.contributions, 8),
    "one-pass": (streams.one_pass, 30),
    "late-labels": (streams.late_labels, 40),
    "daily": (streams.daily_updates, 20),
    "latency": (streams.latency, 20),
    "river": (streams.beside_river, 18),
    "memory": (memory.of_fit, 20),
    "ceiling": (memory.ceiling, 45),
    "intervals": (accuracy.intervals, 30),
    "objectives": (accuracy.objectives, 25),
    "derived": (accuracy.derived_columns, 35),
    "cluster": (cluster.on_workers, 45),
    "ten-times": (memory.ten_times, 200),
}
ONLY_BY_NAME = {"ten-times"}
# A slow section may eat into the time of those that follow, but leaves them this share of it.
RESERVED = 0.7


def parse() -> tuple[list[str], Plan, float]:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all but the last)")
    add("--tables", type=Path, metavar="FOLDER", help="Parquet tables with a column 'target'")
    add("--threads", type=int, default=2, help="for every library (default: 2)")
    add("--minutes", type=float, default=12, help="the most that the run takes (default: 12)")
    add("--out", type=Path, default=Path("build/benchmarks"), help="(default: %(default)s)")
    add("--smoke", action="store_true", help="tiny sizes, to see that everything runs")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)!r}")
    if given.tables and not any(given.tables.glob("*.parquet")):
        parser.error(f"{given.tables} holds no Parquet table")
    plan = Plan(given.tables, given.threads, given.out, given.smoke)
    return (
        given.sections or [n for n in SECTIONS if n not in ONLY_BY_NAME],
        plan,
        60 * given.minutes,
    )


def main() -> None:
    names, plan, seconds = parse()
    end, page, incomplete = time.monotonic() + 0.98 * seconds, report.Page(plan.out), []
    # A server that has made the imports starts a section at once. Windows can only spawn.
    can_fork = "forkserver" in multiprocessing.get_all_start_methods()
    multiprocessing.set_start_method("forkserver" if can_fork else "spawn")
    multiprocessing.set_forkserver_preload([SECTIONS[name][0].__module__ for name in names])
    page.fill("machine", report.machine(plan.threads))
    for place, name in enumerate(names):
        start, usual = time.monotonic(), [SECTIONS[later][1] for later in names[place:]]
        reserved = RESERVED * (end - start) * sum(usual[1:]) / sum(usual)
        rows, problem = measure(SECTIONS[name][0], plan, end - reserved)
        note = [f"This section is incomplete, as {problem}."] if problem else []
        page.fill(name, "\n\n".join(report.tables(rows) + note))
        print(f"({name} took {time.monotonic() - start:.0f} s)\n", flush=True)
        incomplete += [name] * len(note)
    print(f"Wrote {page.path}")
    if incomplete:
        raise SystemExit(f"Incomplete, and to be run again by name: {' '.join(incomplete)}")


if __name__ == "__main__":
    main()
