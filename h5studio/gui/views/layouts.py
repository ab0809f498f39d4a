"""Telling pictures from other arrays, by shape, type and name. No Qt."""

from h5studio.analysis.describe import Description
from h5studio.analysis.previews.folds import folds_of
from h5studio.core.records import Shape
from h5studio.core.slicing import long_axes
from h5studio.core.text import words_of

_CHANNELS = (3, 4)
_SMALLEST_SIDE = 8
_PICTURE_WORDS = frozenset(
    {"image", "images", "img", "imgs", "picture", "pictures", "photo", "photos", "rgb", "rgba"}
    | {"frame", "frames", "mask", "masks", "mnist", "cifar"}
)


def picture_axes(shape: Shape) -> tuple[int, int, int] | None:
    """The y, x and channel axes of a colour picture, with its channels last or first."""
    axes = long_axes(shape)[-3:]
    if len(axes) < 3:
        return None
    first, middle, last = axes
    options = [
        option
        for option in ((first, middle, last), (middle, last, first))
        if shape[option[2]] in _CHANNELS
    ]
    return max(options, key=lambda yxc: min(shape[yxc[0]], shape[yxc[1]]), default=None)


def stack_axes(shape: Shape) -> tuple[int, ...] | None:
    """The item, y and x axes of a stack of pictures, and the channel axis if they have one."""
    axes, colour = long_axes(shape), picture_axes(shape)
    if colour and len(axes) > 3:
        return axes[0], *colour
    if len(axes) < 3 or (colour and colour[2] == axes[-1]):
        return None
    return axes[0], *axes[-2:]


def is_picture(found: Description) -> bool:
    """Whether it is most likely one colour picture. Four leading channels are likelier a stack."""
    shape = found.shape or ()
    axes = picture_axes(shape)
    if axes is None or len(long_axes(shape)) > 3 or (axes[2] < axes[0] and shape[axes[2]] == 4):
        return found.is_image and axes is not None
    return found.is_image or (_are_sides(shape, axes[:2]) and _hints_at_pictures(found))


def is_stack(found: Description) -> bool:
    shape = found.shape or ()
    axes = stack_axes(shape)
    if axes is None or found.role or not _are_sides(shape, axes[1:3]) or is_picture(found):
        return False
    is_square = shape[axes[1]] == shape[axes[2]] <= 256
    is_all_shown = len(axes) == len(long_axes(shape))
    return is_all_shown and (_hints_at_pictures(found) or (is_square and bool(found.labels)))


def may_be_flat(found: Description) -> bool:
    """Whether each row may be a picture."""
    shape = found.shape or ()
    if len(shape) != 2 or found.role or found.is_model or found.is_image:
        return False
    folds = folds_of(shape[1])
    return bool(folds) and (_hints_at_pictures(found) or bool(found.labels) or _has_squares(shape))


def is_flat(found: Description) -> bool:
    """Whether each row most likely is one."""
    if not (found.shape and may_be_flat(found)):
        return False
    is_square = any(fold.height == fold.width for fold in folds_of(found.shape[1]))
    if found.labels:
        return is_square and (_hints_at_pictures(found) or found.shape[1] == 784)
    return found.shape[1] in (784, 3072) and _hints_at_pictures(found)


def _has_squares(shape: Shape) -> bool:
    folds = folds_of(shape[1])
    return shape[0] != shape[1] and any(f.height == f.width and f.channels < 4 for f in folds)


def _are_sides(shape: Shape, axes: tuple[int, ...]) -> bool:
    short, long = sorted(shape[axis] for axis in axes)
    return short >= _SMALLEST_SIDE and long <= 16 * short


def _hints_at_pictures(found: Description) -> bool:
    is_bytes = found.element is not None and found.element.name == "uint8"
    return not found.role and (is_bytes or bool(words_of(found.node.path) & _PICTURE_WORDS))
