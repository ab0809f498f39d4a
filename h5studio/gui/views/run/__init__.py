"""The view of a training run."""

from h5studio.core import paths
from h5studio.gui.subject import Subject
from h5studio.gui.views.base import ViewSpec


def _is_run(subject: Subject) -> bool:
    return subject.owner.document.checkpoint is not None and subject.path == paths.ROOT


def _is_in_run(subject: Subject) -> bool:
    is_weighted = (
        subject.entry.parameters if subject.entry and subject.node.is_group else subject.layer
    )
    return _is_run(subject) or bool(subject.owner.document.checkpoint and is_weighted)


VIEWS = (ViewSpec("Timeline", "run.timeline:TimelineView", _is_in_run, prefers=_is_run),)
