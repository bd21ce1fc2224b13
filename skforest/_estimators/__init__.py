"""The estimators: parameters and scikit-learn's conventions, and nothing else."""
