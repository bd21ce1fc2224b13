"""Results as Markdown tables and a chart, and the page that they are written into."""

import os
import platform
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gmean

from benchmarks.models import OURS

TEMPLATE = Path(__file__).parents[1] / "docs" / "performance.md"
LIBRARIES = [OURS, "scikit-learn", "scikit-learn-intelex", "ydf", "lightgbm", "xgboost"]
LIBRARIES += ["xgboost-cpu", "catboost", "river", "dask", "numpy"]


@dataclass
class Table:
    """Figures by row and column. With `mean`, a last row gives that of the first column."""

    caption: str
    mean: bool = False
    rows: dict[str, dict[str, float]] = field(default_factory=dict)

    def add(self, label: str, figures: dict[str, float]) -> None:
        self.rows[label] = figures
        print(".", end="", flush=True)

    def first_column(self) -> dict[str, float]:
        return {label: next(iter(row.values())) for label, row in self.rows.items()}

    def __str__(self) -> str:
        columns = list(dict.fromkeys(name for row in self.rows.values() for name in row))
        rows = dict(self.rows)
        if self.mean and len(rows) > 1:
            rows["Geometric mean"] = {columns[0]: gmean(list(self.first_column().values()))}
        lines = [["", *columns], ["---", *["---:"] * len(columns)]]
        for label, row in rows.items():
            lines.append([label, *(_rounded(row[name]) if name in row else "" for name in columns)])
        return f"{self.caption}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _rounded(figure: float) -> str:
    return f"{figure:,.0f}" if 100 <= abs(figure) < 1e7 else f"{figure:#.3g}"


def _compared(
    name: str, figures: dict[str, float], ratio: Callable[..., float]
) -> dict[str, float]:
    peers = [figure for library, figure in figures.items() if library != OURS]
    return {name: ratio(figures[OURS], peers) if peers else np.nan} | figures


def with_speed_up(times: dict[str, float]) -> dict[str, float]:
    """The times, led by the fastest peer's over ours."""
    return _compared("Speed-up", times, lambda ours, peers: min(peers) / ours)


def with_ratio(costs: dict[str, float]) -> dict[str, float]:
    """The costs, led by ours over the best peer's."""
    return _compared("Ratio to best", costs, lambda ours, peers: ours / min(peers))


def machine(threads: int) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    installed = {package.name.replace("_", "-"): package for package in metadata.distributions()}
    versions = [f"{name} {installed[name].version}" for name in LIBRARIES if name in installed]
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {threads} threads. "
        f"{platform.system()}, Python {platform.python_version()}, {', '.join(versions)}."
    )


def chart(panels: dict[str, dict[str, float]], out: Path) -> str:
    """Draw a bar for each speed-up, and return the Markdown that shows them."""
    n_bars = max(map(len, panels.values()))
    figure = Figure((10, 1.3 + 0.3 * n_bars), layout="constrained")
    all_axes = figure.subplots(1, len(panels), sharey=True)
    for axes, (title, speed_ups) in zip(all_axes, panels.items(), strict=True):
        values = np.nan_to_num(list(speed_ups.values()))
        colours = np.where(values >= 1, "tab:green", "tab:red")
        bars = axes.barh(list(speed_ups), values, color=colours)
        axes.bar_label(bars, fmt="%.1fx", padding=2)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=title, xlim=(0, 1.25 * max(1, *values)), ylim=(n_bars - 0.5, -0.5))
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Speed-up over the fastest peer on each table", fontsize="medium")
    (out / "images").mkdir(exist_ok=True)
    figure.savefig(out / "images" / "speed.png", dpi=110)
    return "![Speed-up over the fastest peer](images/speed.png)"


class Page:
    """performance.md, in which a section's results stand between <!-- name --> and <!-- end -->.

    A page that is already in the folder keeps the sections that this run does not measure.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / TEMPLATE.name
        if not self.path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            self._write(TEMPLATE, r"[\w-]+", "Not measured.")

    def fill(self, section: str, results: Iterable[object]) -> None:
        text = "\n\n".join(map(str, results))
        print(f"\n{text}\n")
        self._write(self.path, section, text)

    def _write(self, source: Path, section: str, text: str) -> None:
        block = re.compile(rf"(<!-- {section} -->).*?(<!-- end -->)", re.DOTALL)
        page = block.sub(lambda m: f"{m[1]}\n\n{text}\n\n{m[2]}", source.read_text("utf-8"))
        self.path.write_text(page, "utf-8")
