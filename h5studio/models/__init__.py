"""The layers and weights of a model, whatever format holds them."""

from h5studio.models.keras.damage import Damage, find_damage
from h5studio.models.keras.legacy import listed_names
from h5studio.models.keras.loaders import keras_loader, loader_problem, name_for
from h5studio.models.named import optimizer_root
from h5studio.models.reading import is_model, list_objects, read_model
from h5studio.models.records import Layer, Layout, Model, Use, Weight

__all__ = [
    "Damage",
    "Layer",
    "Layout",
    "Model",
    "Use",
    "Weight",
    "find_damage",
    "is_model",
    "keras_loader",
    "list_objects",
    "listed_names",
    "loader_problem",
    "name_for",
    "optimizer_root",
    "read_model",
]
