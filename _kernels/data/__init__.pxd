# Sketching columns, and turning their values into bins.
