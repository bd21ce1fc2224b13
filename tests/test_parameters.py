import numpy as np
import pytest

from skforest import _parameters


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        (lambda v: _parameters.integer("p", v, 1, also=[None]), [np.int8(1), None], [0, 1.0, True]),
        (lambda v: _parameters.real("p", v, 0, 1, "right"), [1, 0.5], [0, np.nan, "1", None]),
        (lambda v: _parameters.real("p", v), [0, 1e300], [np.inf, -1]),
        (lambda v: _parameters.count_or_share("p", v, 2), [2, 1.0], [1, 1.5, 0.0, [2]]),
        (lambda v: _parameters.choice("p", v, ["a"]), ["a"], ["b", np.array(["a", "a"])]),
        (lambda v: _parameters.boolean("p", v, also=["auto"]), [np.True_, "auto"], [1, None]),
    ],
)
def test_good_values_pass_and_bad_ones_are_refused_by_name(check, good, bad):
    assert [check(value) for value in good] == good
    for value in bad:
        with pytest.raises(ValueError, match="The 'p' parameter must be"):
            check(value)


@pytest.mark.parametrize("source", [int, np.random.RandomState, np.random.default_rng])
def test_a_seed_follows_its_source(source):
    assert _parameters.seed(source(1)) == _parameters.seed(source(1)) != _parameters.seed(source(2))
