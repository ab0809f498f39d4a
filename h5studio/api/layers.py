"""`h5studio.layers`."""

import warnings
from typing import Any

from h5studio.analysis.layers import list_layers
from h5studio.core.errors import ResultWarning, StrPath
from h5studio.formats.detect import open_source


def layers(model: StrPath) -> dict[str, Any]:
    """A model's `parameters` and `layers`, as `h5studio layers --json` gives them.

    Each layer has its `name`, `type`, `inputs`, `output_shape` (None where that is unknown),
    `parameters` and the paths of its `weights`; a nested model has `layers` too.
    """
    with open_source(model) as source:
        _, found, _, cautions = list_layers(source)
    for caution in cautions:
        warnings.warn(caution, ResultWarning, stacklevel=2)
    return found
