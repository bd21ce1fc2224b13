"""Random forests: one grower for fit and for streams."""
