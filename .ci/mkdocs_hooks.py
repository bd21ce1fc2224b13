"""mkdocstrings cannot follow a class whose `__module__` is not that of its methods."""

import skforest

for name in skforest.__all__:
    if isinstance(found := getattr(skforest, name), type):
        found.__module__ = found.__init__.__module__
