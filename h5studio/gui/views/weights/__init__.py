"""Views of one weight, and of a graph's nodes. Each is imported when its tab is first opened."""

from h5studio.analysis.describe import Description
from h5studio.core import paths
from h5studio.core.attribute_names import NODES
from h5studio.core.records import Family, Trait
from h5studio.gui.subject import Subject
from h5studio.gui.views.base import ViewSpec


def _rank(found: Description) -> int:
    """Of a dataset of numbers that is not empty."""
    kind, shape = found.node.type, found.node.shape or ()
    is_numbers = kind is not None and kind.family in (Family.FLOAT, Family.INTEGER)
    return len(shape) if is_numbers and found.node.count else 0


def _may_be_convolution(subject: Subject) -> bool:
    found = subject.description
    is_attention = "/" in found.role or found.layer_class == "EinsumDense"
    return found.is_model and 3 <= _rank(found) <= 5 and not (is_attention and _rank(found) == 3)


def _is_convolution(subject: Subject) -> bool:
    found = subject.description
    is_kernel = bool(found.layer) and found.role.endswith(("kernel", "weight", "weights"))
    is_named = "conv" in (found.layer_class + found.layer).lower()
    return _may_be_convolution(subject) and is_kernel and (is_named or _rank(found) == 4)


def _is_matrix(subject: Subject) -> bool:
    found = subject.description
    is_float = found.element is not None and found.element.family is Family.FLOAT
    return 2 <= _rank(found) <= 5 if found.is_model else _rank(found) == 2 and is_float


def _is_quantized(subject: Subject) -> bool:
    found = subject.description
    is_packed = found.element is not None and found.element.itemsize == 1
    return found.quantized and is_packed and _rank(found) >= 2 and not found.role.endswith("zero")


def _has_nodes(subject: Subject) -> bool:
    is_tensorflow = bool(subject.owner.info.traits & (Trait.CONSTANTS | Trait.VARIABLES))
    has_nodes = NODES in subject.description.attribute_names
    return is_tensorflow and subject.path == paths.ROOT and has_nodes


VIEWS = (
    ViewSpec("Filters", "weights.filters:FiltersView", _may_be_convolution, _is_convolution),
    ViewSpec("Quantized", "weights.quantized:QuantizedView", _is_quantized, _is_quantized),
    ViewSpec("Norms", "weights.norms:NormsView", _is_matrix),
    ViewSpec("Nodes", "weights.nodes:NodesView", _has_nodes),
)
