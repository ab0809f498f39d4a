"""Views of a whole model. Each view's module is imported when its tab is first opened."""

from h5studio.core import paths
from h5studio.gui.subject import Subject
from h5studio.gui.views.base import View, ViewSpec
from h5studio.gui.workspace import Workspace


def _is_model(subject: Subject) -> bool:
    return subject.description.is_model and subject.node.is_group and subject.node.children > 0


def _is_file(subject: Subject) -> bool:
    return subject.path == paths.ROOT and subject.owner.is_readable


def _overview(workspace: Workspace) -> View:
    from h5studio.gui.views.model.overview import OverviewView

    return OverviewView(workspace)


def _distributions(workspace: Workspace) -> View:
    from h5studio.gui.views.model.distributions import DistributionsView

    return DistributionsView(workspace)


def _configuration(workspace: Workspace) -> View:
    from h5studio.gui.views.model.configuration import ConfigurationView

    return ConfigurationView(workspace)


def _health(workspace: Workspace) -> View:
    from h5studio.gui.views.model.health import HealthView

    return HealthView(workspace)


VIEWS = (
    ViewSpec("Overview", _overview, _is_model, prefers=_is_model),
    ViewSpec("Distributions", _distributions, _is_model),
    ViewSpec("Configuration", _configuration, _is_model),
    ViewSpec("Health", _health, _is_file),
)
