# Growing a forest's trees from random candidates, in `fit` and in streams.
