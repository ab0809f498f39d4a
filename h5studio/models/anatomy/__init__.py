"""What the weights of a layer mean, from names, shapes and configuration alone.

A wrong label is worse than none: a rule gives up where the shapes do not bear it out.
"""

from collections.abc import Iterable
from dataclasses import replace

from h5studio.core import paths
from h5studio.models.anatomy.attention import attention
from h5studio.models.anatomy.operations import operation
from h5studio.models.anatomy.records import Anatomy, Sort, sheet_of
from h5studio.models.anatomy.recurrent import recurrent
from h5studio.models.anatomy.simple import embedding, linear, normalisation
from h5studio.models.records import Layer, Model, Weight

__all__ = ["Anatomy", "Sort", "anatomy_of", "owner_of", "weights_within"]


def anatomy_of(model: Model, layer: Layer, heads: int = 0) -> Anatomy:
    """It has a sheet for every weight. `heads` counts where the file gives no number."""
    found = (
        operation(model, layer, heads)
        or recurrent(layer)
        or normalisation(layer)
        or embedding(layer)
        or attention(model, layer, heads)
        or linear(model, layer)
    )
    shown = {sheet.weight.path for sheet in found.sheets}
    rest = (sheet_of(weight) for weight in layer.weights if weight.path not in shown)
    return replace(found, sheets=(*found.sheets, *rest))


def weights_within(model: Model, places: Iterable[str]) -> list[Weight]:
    wanted = set(places)
    return [x for x in model.weights if not wanted.isdisjoint(paths.lineage(x.path))]


def owner_of(model: Model, path: str) -> Layer | None:
    """The innermost layer with this weight. An HDF5 file stores a nested model as one layer."""
    owners = (x for x in model.graph.walk() if any(weight.path == path for weight in x.weights))
    return [model.layer_of(path), *owners][-1]
