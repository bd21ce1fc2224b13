"""Models of other libraries as ours. Treelite parses the trees, and a reader adds the rest."""
