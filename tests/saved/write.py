"""Save small models of each estimator, in each stage and form of input, with their predictions.

Run `PYTHONPATH=tests python tests/saved/write.py` once for each new format version. The folders
of earlier versions stay as they are, and every later skforest must load them.
"""

import lzma
import pickle
from pathlib import Path

from support.estimators import NAMES, Subject, outputs, update
from support.saved import FORMS, STAGES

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


if __name__ == "__main__":
    main()
