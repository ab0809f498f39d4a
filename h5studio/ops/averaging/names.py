"""A fold's tensors as its author named them."""

from functools import cached_property

from h5studio.core.outline import Outline, name_and_path
from h5studio.models import Model
from h5studio.models.outline import outline_of


class Namer:
    """Costs nothing until a name is wanted, which mostly none is."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @cached_property
    def _outline(self) -> Outline:
        return outline_of(self._model)

    def __call__(self, path: str) -> str:
        return name_and_path(self._outline.name_of(path), path)
