"""Views of a whole model. Each view's module is imported when its tab is first opened."""

from h5studio.core import paths
from h5studio.gui.subject import Subject
from h5studio.gui.views.base import ViewSpec


def _is_model(subject: Subject) -> bool:
    is_filled = subject.node.is_group and subject.node.children > 0
    return subject.is_layer or (subject.description.is_model and is_filled)


def _has_weights(subject: Subject) -> bool:
    return not (subject.is_layer and subject.entry and not subject.entry.parameters)


def _is_file(subject: Subject) -> bool:
    return subject.path == paths.ROOT and subject.owner.is_readable


VIEWS = (
    ViewSpec("Graph", "graph.view:GraphView", _is_model, lambda x: x.description.is_wired),
    ViewSpec("Overview", "model.overview:OverviewView", _is_model, prefers=_has_weights),
    ViewSpec("Distributions", "model.distributions:DistributionsView", _is_model),
    ViewSpec("Configuration", "model.configuration:ConfigurationView", _is_model, _is_model),
    ViewSpec("Health", "model.health:HealthView", _is_file),
)
