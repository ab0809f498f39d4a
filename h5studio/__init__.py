"""H5 Studio: view, split, merge, average and edit HDF5 files and model weights.

Only the names in `__all__` and the command line are offered; every module below is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from h5studio.core.errors import (
    Error,
    NotFoundError,
    OutputExistsError,
    ReadError,
    RefusedError,
    ResultWarning,
    WriteError,
)

if TYPE_CHECKING:
    from h5studio.api.average import average
    from h5studio.api.editing import edit
    from h5studio.api.layers import layers
    from h5studio.api.parts import merge, split
    from h5studio.api.predictions import predict, score
    from h5studio.api.reading import open
    from h5studio.api.selecting import select
    from h5studio.api.transplant import transplant
    from h5studio.training.appender import Appender
    from h5studio.training.batches import Batches

__version__ = "0.1.0"

__all__ = [
    "Appender",
    "Batches",
    "Error",
    "NotFoundError",
    "OutputExistsError",
    "ReadError",
    "RefusedError",
    "ResultWarning",
    "WriteError",
    "average",
    "edit",
    "layers",
    "merge",
    "open",
    "predict",
    "score",
    "select",
    "split",
    "transplant",
]

# Imported on first use, because the window's process must not load HDF5.
_HOMES = {
    "Appender": "training.appender",
    "Batches": "training.batches",
    "average": "api.average",
    "edit": "api.editing",
    "layers": "api.layers",
    "merge": "api.parts",
    "open": "api.reading",
    "predict": "api.predictions",
    "score": "api.predictions",
    "select": "api.selecting",
    "split": "api.parts",
    "transplant": "api.transplant",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'h5studio' has no attribute {name!r}")
    return getattr(importlib.import_module(f"h5studio.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
