"""What the one estimator base needs of a family: its settings, its `fit`, and its learner."""
