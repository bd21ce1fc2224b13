"""Save small models of each estimator, in each stage and form of input, with their predictions.

Run `PYTHONPATH=tests python tests/saved/write.py` once for each new format version. The folders
of earlier versions stay as they are, and every later skforest must load them.
"""

import json
import lzma
import pickle
from pathlib import Path

from support.estimators import NAMES, Subject, outputs, update
from support.saved import FORMS, PUBLIC_CLASSES, STAGES, results, rows_for

import skforest
from skforest._estimators.fitted import FORMAT_VERSION


def trained(name, stage, X, y):
    parameters, n_fitted = STAGES[stage]
    model = Subject(name).new(n_estimators=4, max_leaf_nodes=12, **parameters)
    if n_fitted:
        model.fit(X[:n_fitted], y[:n_fitted])
    for start in range(n_fitted, len(y), 40):
        update(model, X[start : start + 40], y[start : start + 40])
    return model.freeze() if stage == "frozen" else model


def main():
    folder = Path(__file__).parent / f"format_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name in NAMES:
        saved = {}
        for form, rows in FORMS.items():
            X, y = rows()
            for stage in STAGES:
                model = trained(name, stage, X, y)
                saved[form, stage] = pickle.dumps(model, protocol=4), outputs(model, X).tolist()
        (folder / f"{name}.xz").write_bytes(lzma.compress(pickle.dumps(saved, protocol=4)))
    write_model_files(folder)


def write_model_files(folder):
    """One for each public class: fitted, and then updated if it can be."""
    expected = {}
    for cls in PUBLIC_CLASSES:
        model, (X, y) = cls(random_state=0), rows_for(cls)
        if hasattr(cls, "partial_fit"):
            model.set_params(n_estimators=4, max_leaf_nodes=12, half_life=500)
            model.fit(X[:120], y[:120]).partial_fit(X[120:], y[120:])
        else:
            model.fit(X, y)
        skforest.save(model, folder / f"{cls.__name__}.skf")
        expected[cls.__name__] = results(model, X).tolist()
    (folder / "model_files.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    main()
