import pickle

import numpy as np
import pandas as pd
import pytest
from support.estimators import fingerprint, outputs, reloaded, update


def orders(call, shops):
    """Half of the rows are of customers who never come back."""
    rng = np.random.default_rng(call)
    names = np.where(
        np.arange(500) % 2, rng.choice(shops, 500), [f"guest {call} {i}" for i in range(500)]
    )
    return pd.DataFrame({"x": rng.random(500), "who": names}), 1 * np.isin(names, ["b", "late"])


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_rare_levels_give_their_place_to_one_that_comes_late(new, start):
    model = new(max_memory="600kB")
    if start == "fit":
        model.fit(*orders(99, ["a", "b", "gone"]))
    for call in range(12):
        update(model, *orders(call, ["a", "b"] if call < 6 else ["a", "b", "late"]))
    levels = model._schema.levels[1]
    assert len(levels) < 800
    assert ("gone" in levels) == (start == "fit")
    assert len(pickle.dumps(model)) < 600_000
    asked = pd.DataFrame({"x": 0.5, "who": ["a", "b", "late"]})
    np.testing.assert_allclose(outputs(model, asked), [0, 1, 1], atol=0.2)
    twin = reloaded(model)
    for each in model, twin:
        update(each, *orders(50, ["a"]))
    assert fingerprint(model) == fingerprint(twin)
