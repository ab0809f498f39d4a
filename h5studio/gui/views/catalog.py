"""The table of views: for each, what it is offered for and when it comes first."""

import math

from h5studio.analysis.labels import is_label_name
from h5studio.core.records import DataType, Family
from h5studio.core.slicing import long_axes
from h5studio.gui.subject import Subject
from h5studio.gui.views import layer, layouts, model, run, training, weights
from h5studio.gui.views.base import ViewSpec

TABLE, LINE, HEATMAP, IMAGE, GALLERY = "Table", "Line", "Heatmap", "Image", "Gallery"


def _count(subject: Subject) -> int:
    shape = subject.description.shape
    return 0 if shape is None else math.prod(shape)


def _rank(subject: Subject) -> int:
    """How many axes are longer than one, of a dataset that has values."""
    return len(long_axes(subject.description.shape or ())) if _count(subject) else 0


def _is(subject: Subject, *families: Family) -> bool:
    element = subject.description.element
    return _count(subject) > 0 and element is not None and element.family in families


def _has_numbers(element: DataType | None) -> bool:
    if element is None:
        return False
    if element.family is Family.COMPOUND:
        return any(field.is_real or _has_numbers(field) for _, field in element.fields)
    return element.is_real or element.family is Family.COMPLEX


def _plots(subject: Subject, rank: int) -> bool:
    return _rank(subject) >= rank and _has_numbers(subject.description.element)


def _is_measured(subject: Subject) -> bool:
    return _is(subject, Family.FLOAT, Family.INTEGER)


def _offers_gallery(subject: Subject) -> bool:
    found = subject.description
    if found.encoded:
        return _count(subject) > 1 and not _is_measured(subject)
    return _is(subject, Family.FLOAT, Family.INTEGER, Family.BOOL) and bool(
        layouts.stack_axes(found.shape or ()) or layouts.may_be_flat(found)
    )


def _offers_image(subject: Subject) -> bool:
    found = subject.description
    is_weight = bool(found.role)
    return bool(found.encoded) or (
        _is_measured(subject) and not is_weight and bool(layouts.picture_axes(found.shape or ()))
    )


def _prefers_heatmap(subject: Subject) -> bool:
    return _is(subject, Family.FLOAT, Family.INTEGER, Family.BOOL) and _count(subject) > 9


def _prefers_line(subject: Subject) -> bool:
    is_labels = _is(subject, Family.INTEGER) and is_label_name(subject.node.name)
    return _is_measured(subject) and _rank(subject) == 1 and _count(subject) > 4 and not is_labels


def _offers_scatter(subject: Subject) -> bool:
    found = subject.description
    is_table = len(found.shape or ()) in (1, 2) and (subject.node.shape or (0,))[0] > 1
    is_data = not (found.is_model or found.encoded or _is(subject, Family.COMPLEX))
    return is_table and is_data and _plots(subject, 1)


def _offers_text(subject: Subject) -> bool:
    return _count(subject) == 1 or _is(subject, Family.TEXT, Family.RAGGED, Family.OPAQUE)


def _prefers_text(subject: Subject) -> bool:
    return _count(subject) == 1 and not _is(subject, Family.COMPOUND, Family.REFERENCE)


def _prefers_gallery(subject: Subject) -> bool:
    found = subject.description
    return bool(found.encoded) or layouts.is_stack(found) or layouts.is_flat(found)


def _prefers_image(subject: Subject) -> bool:
    return bool(subject.description.encoded) or layouts.is_picture(subject.description)


def _is_stored_group(subject: Subject) -> bool:
    return subject.node.is_group and subject.is_stored


def _has_nothing(subject: Subject) -> bool:
    return not subject.node.is_group and not _count(subject)


_OWN = (
    ViewSpec(GALLERY, "gallery:GalleryView", _offers_gallery, _prefers_gallery),
    ViewSpec(IMAGE, "image:ImageView", _offers_image, _prefers_image),
    ViewSpec(HEATMAP, "heatmap:HeatmapView", lambda each: _plots(each, 2), _prefers_heatmap),
    ViewSpec(LINE, "line:LineView", lambda each: _plots(each, 1), _prefers_line),
    ViewSpec("Value", "text:TextView", _offers_text, _prefers_text),
    ViewSpec(TABLE, "table:TableView", lambda each: _count(each) > 0, lambda _: True),
    ViewSpec("Scatter", "scatter:ScatterView", _offers_scatter),
    ViewSpec("Contents", "group:GroupView", _is_stored_group, lambda _: True),
    ViewSpec("About", "about:AboutView", _has_nothing, lambda _: True),
)

# The first that is preferred opens, so the views that know most about their subject lead.
VIEWS: tuple[ViewSpec, ...] = (
    *run.VIEWS,
    *layer.VIEWS,
    *model.VIEWS,
    *weights.VIEWS,
    *training.VIEWS,
    *_OWN,
)


def offered(subject: Subject) -> list[ViewSpec]:
    """The views of a subject, the most telling first. There are none where it has a problem."""
    if subject.node.problem:
        return []
    specs = [spec for spec in VIEWS if spec.offers(subject)]
    best = next((spec for spec in specs if spec.prefers(subject)), None)
    return sorted(specs, key=lambda spec: (spec is not best, (spec in _OWN) != (best in _OWN)))
