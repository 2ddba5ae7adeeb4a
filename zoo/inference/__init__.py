"""Using trained models: what a MODEL argument means."""

from zoo.inference.saved import SavedModel, open_model

__all__ = ["SavedModel", "open_model"]
