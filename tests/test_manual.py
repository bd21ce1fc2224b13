"""The code in the manual and the examples runs, and does what it says."""

import re
import runpy
import sys
from contextlib import nullcontext
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from support.processes import START_METHOD, run_python
from threadpoolctl import threadpool_limits

ROOT = Path(__file__).parents[1]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# What each example must print last.
ENDINGS = {
    "churn": r"after 30 months: [23]\d% of monthly, \d% of yearly",
    "claims": r"young drivers: 0\.(1[89]|2[01])\d claims a year",
    "cluster": r"70,000 rows learnt",
    "daily_updates": r"students 0\.[89]\d+",
    "drift": r"'auto': mean loss 0\.[01]\d+",
    "event_service": r"after the restart: accuracy 0\.9\d+",
    "explain_and_export": r"Treelite differs by at most (0|\de-\d+)",
    "forecast": r"held (8[7-9]|9[0-3])% of the hours",
    "hashed_text": r"accuracy (0\.9\d+|1\.000)",
    "imported_model": r"LightGBM 0\.[67]\d, updated 0\.(8[5-9]|9\d)",
    "late_labels": r"the stream 0\.[01]\d+",
    "large_csv": r"new trips: 0\.9\d+",
    "parquet_folder": r"December: 0\.9\d+",
    "quickstart": r"accuracy 0\.9[5-9]\d",
    "ranking": r"by the ranker: 0\.9\d+",
}
ARGUMENTS = {"large_csv": ["3"]}


@pytest.fixture(autouse=True)
def without_a_screen_or_threads(monkeypatch):
    """The tables are too small to repay a second thread."""
    matplotlib.use("Agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    with threadpool_limits(1):
        yield
    plt.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if CODE.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_code_of_a_page_passes_its_own_asserts(page):
    exec(compile("\n".join(CODE.findall(page.read_text("utf-8"))), page.name, "exec"), {})


def quick_workers():
    """They are still processes of their own, but start with the libraries imported."""
    dask = pytest.importorskip("dask")
    run_python("")  # starts the server that they are forked from, or Dask would start its own
    return dask.config.set({"distributed.worker.multiprocessing-method": START_METHOD})


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.stem)
def test_an_example_ends_well(example, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [example.name, *ARGUMENTS.get(example.stem, [])])
    with quick_workers() if example.stem == "cluster" else nullcontext():
        runpy.run_path(str(example), run_name="__main__")
    assert re.search(ENDINGS[example.stem] + "$", capsys.readouterr().out.strip())
