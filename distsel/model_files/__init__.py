"""Save and load what a fitted model needs in order to predict, without pickle."""

from distsel.model_files._file import load_attributes, load_model, save_model
from distsel.model_files._registry import used_columns, used_feature_names

__all__ = ["load_attributes", "load_model", "save_model", "used_columns", "used_feature_names"]
