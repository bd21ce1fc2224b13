"""The model that both families share: trees, prediction and saved state."""
