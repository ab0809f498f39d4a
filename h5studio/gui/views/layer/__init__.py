"""Views of one layer. Each is imported when its tab is first opened."""

from collections.abc import Callable

from h5studio.gui.subject import Subject
from h5studio.gui.views.base import ViewSpec


def _is_layer(subject: Subject) -> bool:
    return subject.node.is_group and bool(subject.sort)


def _is_weight_by(sort: str) -> Callable[[Subject], bool]:
    return lambda subject: subject.node.is_dataset and subject.sort == sort


def _is_embedding(subject: Subject) -> bool:
    return subject.sort == "embedding" and subject.node.is_group


def _may_be_embedding(subject: Subject) -> bool:
    """A file of named tensors need not say that a matrix is one."""
    found = subject.description
    is_table = found.role in ("weight", "embeddings", "embedding") and len(found.shape or ()) == 2
    is_unknown = is_table and (not found.axes[0].label or found.layer.endswith("lm_head"))
    return _is_embedding(subject) or is_unknown or (is_table and subject.sort == "embedding")


VIEWS = (
    ViewSpec("Embedding", "layer.embedding:EmbeddingView", _may_be_embedding, _is_embedding),
    ViewSpec("Layer", "layer.sheets:SheetsView", _is_layer, _is_layer),
    ViewSpec("Gates", "layer.sheets:SheetsView", _is_weight_by("gate")),
    ViewSpec("Heads", "layer.sheets:SheetsView", _is_weight_by("head")),
)
