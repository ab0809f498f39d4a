"""What the window needs to know about an object in order to choose its views.

It is asked on every click, so its cost does not grow with the file. The window imports this module
before its first tree, so whatever loads NumPy is imported on first need.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from h5studio.analysis.labels import find_labels
from h5studio.conventions.decoded import Decoded, decoded, decoding_of, notes_on, stored
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.conventions.table import labelled_axes
from h5studio.core import paths
from h5studio.core.errors import Error, ReadError, RefusedError
from h5studio.core.records import Axis, DataType, Node, Shape
from h5studio.core.rows import Filled
from h5studio.core.slicing import unfolded
from h5studio.core.source import Source
from h5studio.core.text import decode

if TYPE_CHECKING:
    from h5studio.models import Model

_MOST_MODEL_OBJECTS = 5000
_AXIS_LISTS = ("DimensionNames", "_ARRAY_DIMENSIONS", "dims", "axes")
_TELLING = {"units", "unit", "CLASS", *_AXIS_LISTS}


@dataclass(frozen=True)
class Description:
    node: Node  # every other field has a default, which stands for an object that cannot be read
    shape: Shape | None = None  # with the axes of an array type after the dataset's own
    element: DataType | None = None  # the type of one value in that shape
    axes: tuple[Axis, ...] = ()  # one for each axis of that shape
    chunks: Shape | None = None
    attribute_names: tuple[str, ...] = ()
    units: str = ""
    is_image: bool = False  # it says so, as the HDF5 image convention asks
    encoded: str = ""  # PNG or JPEG, where it holds such files
    labels: str = ""  # the path of a dataset with a label for each row
    filled: Filled | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    is_model: bool = False  # the file is one
    is_wired: bool = False  # of a model's root: the file says what feeds each layer
    role: str = ""  # of a weight, such as `kernel`
    layer: str = ""
    layer_class: str = ""
    quantized: bool = False
    in_decoded_view: bool = False  # it and its coordinates are to be read there
    can_decode: bool = False  # its decoded values are not the stored ones
    expects_gaps: bool = False  # NaN stands for a missing value, and is no fault
    stored_group: Node | None = None  # where a group is decoded as one table or matrix
    sort: str = ""  # of its layer: an `anatomy.Sort`


def describe(source: Source, path: str) -> Description:
    found = Description(source.node(path), in_decoded_view=isinstance(source, Decoded))
    if found.node.problem:
        return found
    steps = [_with_attributes, _with_model]
    if found.node.is_dataset and found.node.shape is not None and found.node.type:
        shape, element = unfolded(found.node.shape, found.node.type)
        found = replace(found, shape=shape, element=element, axes=(Axis(),) * len(shape))
        steps += [_with_layout, _with_rows_in_use, _with_content]
    for step in (*steps, _with_decoding):
        # Whatever of this cannot be read is reported by the view or panel that needs it.
        with contextlib.suppress(Error):
            found = step(source, found)
    return found


def _with_attributes(source: Source, found: Description) -> Description:
    from h5studio.analysis.previews.rulers import text_attribute

    names = source.attribute_names(found.node.path)
    is_telling = found.node.is_dataset and not _TELLING.isdisjoint(names)
    attrs = source.attrs(found.node.path) if is_telling else {}
    return replace(
        found,
        attribute_names=tuple(names),
        axes=_listed_axes(attrs, len(found.axes)) or found.axes,
        units=text_attribute(attrs.get("units", attrs.get("unit"))),
        is_image=text_attribute(attrs.get("CLASS")) == "IMAGE",
    )


def _listed_axes(attrs: Mapping[str, Any], rank: int) -> tuple[Axis, ...]:
    """From a list of names, as `["time", "x"]` or `"time,x"`, or of letters, as `"zyx"`."""
    for value in (attrs[name] for name in _AXIS_LISTS if name in attrs):
        items = value.ravel()[: rank + 1] if hasattr(value, "ravel") else [value]
        texts = [decode(item) for item in items if isinstance(item, bytes | str)]
        words = re.findall(r"[^\s,:;]+", texts[0]) if len(texts) == 1 else texts
        if len(words) == 1 < rank and re.fullmatch("[tzyxc]+", words[0], re.I):
            words = [*words[0]]
        if len(words) == rank:
            return tuple(Axis("" if word == "." else word[:60]) for word in words)
    return ()


def _with_decoding(source: Source, found: Description) -> Description:
    path = found.node.path
    if not (decoding := decoding_of(decoded(source), path)):
        return found
    found = replace(found, can_decode=decoding.changes_values)
    if found.in_decoded_view:
        if (own := stored(source).node(path)).is_group:
            found = replace(found, stored_group=own)
        notes = *notes_on(source, path), *found.notes
        gaps = decoding.marks_gaps or decoding.nan_is_missing
        return replace(found, notes=notes, units=decoding.units or found.units, expects_gaps=gaps)
    if not decoding.changes_values:
        return found
    return replace(found, notes=("These are the stored values, undecoded.", *found.notes), units="")


def _with_layout(source: Source, found: Description) -> Description:
    stored = zip(labelled_axes(source, found.node.path), found.axes, strict=False)
    axes = tuple(replace(axis, label=axis.label or meant.label) for axis, meant in stored)
    return replace(
        found, axes=axes + found.axes[len(axes) :], chunks=source.chunks(found.node.path)
    )


def _with_rows_in_use(source: Source, found: Description) -> Description:
    filled, notes, warnings = RowsInUse(source).remarks(found.node.path)
    if filled and filled.follows and not filled.spare:
        return found
    return replace(found, filled=filled, notes=notes, warnings=warnings)


def _with_content(source: Source, found: Description) -> Description:
    from h5studio.analysis.previews.pictures import encoding_of

    encoded = encoding_of(source, found.node)
    has_rows = len(found.node.shape or ()) >= (1 if encoded else 2) and not found.role
    return replace(
        found, encoded=encoded, labels=find_labels(source, found.node) if has_rows else ""
    )


@dataclass
class _Known:
    is_model: bool
    is_read: bool = False
    model: Model | None = None


_known: WeakKeyDictionary[Source, _Known] = WeakKeyDictionary()


def _with_model(source: Source, found: Description) -> Description:
    from h5studio.models import is_model

    source = stored(source)
    known = _known.get(source) or _known.setdefault(source, _Known(is_model(source)))
    found = replace(found, is_model=known.is_model)
    is_root = found.node.path == paths.ROOT
    if not (known.is_model and (is_root or found.node.is_dataset)):
        return found
    if not known.is_read:
        with contextlib.suppress(ReadError, RefusedError):  # a failed fetch is tried again
            known.model = _small_model(source)
        known.is_read = True
    if is_root:
        # Of a model too large to be read here, the configuration is taken at its word.
        is_configured = "model_config" in found.attribute_names
        return replace(found, is_wired=known.model.graph.is_wired if known.model else is_configured)
    weight = known.model.weight_at(found.node.path) if known.model else None
    if known.model is None or weight is None:
        return found
    layer = known.model.layer_of(found.node.path)
    return replace(
        _with_anatomy(known.model, found),
        role=weight.role,
        layer=weight.layer,
        layer_class=layer.class_name if layer else "",
        quantized=weight.quantized,
    )


def _with_anatomy(model: Model, found: Description) -> Description:
    from h5studio.models.anatomy import anatomy_of, owner_of

    if (layer := owner_of(model, found.node.path)) is None:
        return found
    anatomy = anatomy_of(model, layer)
    names = anatomy.axes_of(found.node.path)
    axes = tuple(map(Axis, names)) if len(names) == len(found.axes) else found.axes
    return replace(found, axes=axes, sort=str(anatomy.sort))


def _small_model(source: Source) -> Model | None:
    """The model, unless listing it would keep a click waiting."""
    from h5studio.models.reading import known_model, known_objects

    nodes = known_objects(source, _MOST_MODEL_OBJECTS)
    return None if nodes is None else known_model(source, nodes)
