"""Results as Markdown tables, and the page that they are written into."""

import os
import platform
import re
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

OURS = "skforest"
DOCS = Path(__file__).parents[1] / "docs"
LIBRARIES = "scikit-learn scikit-learn-intelex ydf lightgbm xgboost xgboost-cpu catboost"
LIBRARIES += " chimeraboost hessboost river dask numpy"


class Ratio(float):
    """A column of these ends with its geometric mean."""


class Row(NamedTuple):
    caption: str  # of the table that it goes into, for the corner cell
    label: str
    cells: Mapping[str, float | str]


def best_peer(figures: Mapping[str, float]) -> tuple[str, float]:
    """The name and figure of the lowest that is not ours."""
    name = min(set(figures) - {OURS}, key=figures.__getitem__)
    return name, figures[name]


def speed_up(times: Mapping[str, float]) -> dict[str, float]:
    return {"Speed-up": Ratio(best_peer(times)[1] / times[OURS])}


def tables(rows: list[Row]) -> list[str]:
    captions = dict.fromkeys(row.caption for row in rows)
    return [_table([row for row in rows if row.caption == caption]) for caption in captions]


def _table(rows: list[Row]) -> str:
    cells = {row.label: row.cells for row in rows}
    names = list(dict.fromkeys(name for row in rows for name in row.cells))
    columns = {name: [row.cells[name] for row in rows if name in row.cells] for name in names}
    ratios = {name: found for name, found in columns.items() if isinstance(found[0], Ratio)}
    if ratios and len(rows) > 2:
        cells["**Geometric mean**"] = {name: geometric_mean(c) for name, c in ratios.items()}
    lines = [[rows[0].caption, *names], ["---", *["---:"] * len(names)]]
    lines += [[label, *(_text(row.get(n, "")) for n in names)] for label, row in cells.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(cell: float | str) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell:,.0f}" if 99.95 <= abs(cell) < 1e7 else f"{cell:#.3g}"


def versions() -> dict[str, str]:
    installed = {p.name.lower().replace("_", "-"): p.version for p in metadata.distributions()}
    return {name: installed[name] for name in LIBRARIES.split() if name in installed}


def machine(threads: int) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    libraries = ", ".join(f"{name} {version}" for name, version in versions().items())
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {threads} threads. "
        f"{platform.system()}, Python {platform.python_version()}, {libraries}."
    )


class Page:
    """performance.md, in which a section's results stand between <!-- name --> and <!-- end -->.

    A page that is already in the folder keeps the sections that this run does not measure.
    A section that has no place on the page is only printed.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / "performance.md"
        if not self.path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            self._write(DOCS / self.path.name, r"[\w-]+", "Not measured.")

    def fill(self, section: str, text: str) -> None:
        print(f"{text}\n")
        self._write(self.path, section, text)

    def _write(self, source: Path, section: str, text: str) -> None:
        block = re.compile(rf"(<!-- {section} -->).*?(<!-- end -->)", re.DOTALL)
        page = block.sub(lambda m: f"{m[1]}\n{text}\n{m[2]}", source.read_text("utf-8"))
        self.path.write_text(page, "utf-8")
