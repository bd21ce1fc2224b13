"""Gradient boosting: the loop and the grower, which reach rows only through a shard."""
