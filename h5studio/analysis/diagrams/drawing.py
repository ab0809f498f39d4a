"""The diagram of a file. No value is read for it."""

from weakref import WeakKeyDictionary

from h5studio.analysis.diagrams.layered import layered
from h5studio.analysis.diagrams.parts import parts_of
from h5studio.analysis.diagrams.records import Diagram, Parts, Wishes
from h5studio.analysis.diagrams.treemap import treemap
from h5studio.core.source import Source
from h5studio.models.reading import known_model, known_objects

_FEW_OBJECTS, _FEW_CALLS = 8000, 4000
_known: WeakKeyDictionary[Source, Parts] = WeakKeyDictionary()


def diagram_of(source: Source, wishes: Wishes) -> Diagram:
    parts = _known.get(source) or _known.setdefault(source, parts_of(known_model(source)))
    return (layered if parts.is_wired else treemap)(parts, wishes)


def diagram_if_quick(source: Source, wishes: Wishes) -> Diagram | None:
    """None for a model that would keep other questions waiting."""
    if source not in _known:
        nodes = known_objects(source, _FEW_OBJECTS)
        if nodes is None or known_model(source, nodes).graph.call_count > _FEW_CALLS:
            return None
    return diagram_of(source, wishes)
