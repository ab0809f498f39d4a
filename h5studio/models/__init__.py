"""The layers and weights of a model, whatever format holds them."""

from h5studio.models.keras.damage import Damage, find_damage
from h5studio.models.keras.loaders import keras_loader, loader_problem, name_for
from h5studio.models.named import optimizer_root
from h5studio.models.reading import is_model, known_model, list_objects, read_model
from h5studio.models.records import Graph, Layer, Layout, Model, Use, Weight

__all__ = [
    "Damage",
    "Graph",
    "Layer",
    "Layout",
    "Model",
    "Use",
    "Weight",
    "find_damage",
    "is_model",
    "keras_loader",
    "known_model",
    "list_objects",
    "loader_problem",
    "name_for",
    "optimizer_root",
    "read_model",
]
