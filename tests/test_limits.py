from pathlib import Path

import pytest

from skforest import _limits

MANUAL = Path(__file__).parents[1] / "docs" / "input.md"


@pytest.mark.parametrize("name", [name for name in vars(_limits) if name.isupper()])
def test_the_manual_states_every_limit(name):
    table = MANUAL.read_text(encoding="utf-8").partition("## Limits")[2]
    assert f"| {getattr(_limits, name):,} |" in table
