# Watching a stream's errors.
