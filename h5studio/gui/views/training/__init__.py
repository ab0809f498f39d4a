"""The views of training data, as rows for the table of views."""

from h5studio.gui.subject import Subject
from h5studio.gui.views.base import ViewSpec


def _holds_examples(subject: Subject) -> bool:
    found = subject.description
    shape = found.shape or ()
    if found.is_model or found.element is None:
        return False
    if not found.element.is_real:
        return bool(found.encoded) and len(shape) == 1 and shape[0] > 1
    if len(shape) < 2 or 0 in shape:
        return False
    is_stack = len(shape) > 2 and shape[0] > 4 and not (len(shape) == 3 and shape[2] <= 4)
    return bool(found.labels or found.filled or is_stack)


VIEWS = (ViewSpec("Batches", "training.batches:BatchesView", _holds_examples),)
