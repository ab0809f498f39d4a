"""Keras picks its loader by the file's name, whatever the file holds."""

from h5studio.models.records import Layout

_ENDINGS = (".weights.h5", ".weights.json", ".keras", ".hdf5", ".h5")


def keras_loader(name: str) -> Layout | None:
    """The layout that Keras expects under this name; None if it does not know the ending."""
    if name.endswith((".weights.h5", ".weights.json", ".keras")):
        return Layout.V3
    return Layout.LEGACY if name.endswith((".h5", ".hdf5")) else None


def keras_ending(name: str) -> str:
    return next((ending for ending in _ENDINGS if name.endswith(ending)), "")


def name_for(layout: Layout, stem: str) -> str:
    """A name under which Keras loads an HDF5 file of this layout. Any ending is replaced."""
    while ending := next(
        (end for end in (*_ENDINGS, ".weights") if stem.lower().endswith(end)), ""
    ):
        stem = stem[: -len(ending)]
    return stem + (".weights.h5" if layout is Layout.V3 else ".h5")


def loader_problem(name: str, layout: Layout) -> str:
    """Why Keras will not load an HDF5 file of this layout under this name, or nothing."""
    if not layout.is_keras:
        return ""
    if name.endswith((".keras", ".weights.json")):
        expected = "a zip archive" if name.endswith(".keras") else "an index of shards"
        return f"Keras 3 goes by the name and expects {expected}, but this is an HDF5 file"
    chosen = keras_loader(name)
    if chosen is layout:
        return ""
    if chosen is None:
        return "Keras 3 goes by the name and refuses this ending"
    if layout is Layout.V3:
        return (
            "The file has the Keras 3 layout, but Keras reads that only under a name that ends "
            "in .weights.h5"
        )
    return (
        "The file has the Keras 2 layout, but Keras expects the Keras 3 layout under a name that "
        "ends in .weights.h5"
    )


def archive_problem(name: str) -> str:
    """Why Keras will not load a `.keras` archive under this name, or nothing."""
    if name.endswith(".keras"):
        return ""
    better = name_for(Layout.LEGACY, name).removesuffix(".h5") + ".keras"
    return f"This is a .keras archive, which Keras reads only under such a name. Name it {better}"
