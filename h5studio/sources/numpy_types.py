"""The names of `core.numpy_types`."""

from h5studio.core.numpy_types import TEXT, data_type, is_extra, named_type, numpy_dtype

__all__ = ["TEXT", "data_type", "is_extra", "named_type", "numpy_dtype"]
