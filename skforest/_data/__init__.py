"""The data layer: schema, targets, the table that kernels read, and bins."""
