"""What boosting minimises: one small class for each loss."""
