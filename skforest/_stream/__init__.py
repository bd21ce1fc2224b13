"""The stream policy that both families share: replay, regrowth and drift."""
