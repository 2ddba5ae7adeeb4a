"""A model zoo and benchmark suite on its own deep-learning engine."""
