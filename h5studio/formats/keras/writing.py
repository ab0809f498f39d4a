"""Writing a `.keras` model that differs from another in its weights, or by edits."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from h5studio.core import paths, progress
from h5studio.core.errors import RefusedError
from h5studio.core.output_values import Alterations
from h5studio.core.source import Source
from h5studio.core.text import encode
from h5studio.files.location import FileSpan
from h5studio.files.output import remove_leftovers, temporary_in
from h5studio.files.spans import blaming
from h5studio.files.zip_members import new_archive
from h5studio.files.zip_rewriting import Replacement, rewrite_zip
from h5studio.formats.keras import KERAS_WEIGHTS
from h5studio.formats.keras.archive import DOCUMENTS, Contents, KerasArchive
from h5studio.formats.writing import Edits, Writer
from h5studio.hdf5.clone.altered import check_clone, write_clone
from h5studio.hdf5.clone.streamed import StreamedClone
from h5studio.hdf5.reading.source import Hdf5Source

_MUCH_UNUSED_BYTES = 64 << 10


class KerasWriter(Writer):
    needs = "Keras's configuration"
    room = 2

    def can_copy(self, source: Source) -> bool:
        return isinstance(source, KerasArchive)

    def check_copy(self, source: Source, replaced: Sequence[str] = ()) -> None:
        check_clone(source, replaced)

    def copy(self, source: Source, file: Path, alterations: Alterations) -> list[str]:
        weights = temporary_in(file.parent)
        try:
            clone = StreamedClone(source, weights, alterations)
            _pack(file, source.file, weights.stat().st_size, clone.blocks())
        finally:
            remove_leftovers([weights])
        return clone.notes

    def check_edits(self, source: Source, edits: Edits) -> dict[str, str]:
        for name, member in _documents(source).items():
            if edits.texts is not None and name not in edits.texts:
                problem = f"the attribute {name} is the model's {member}, which Keras needs"
                raise RefusedError(problem, advice="Keep it, as text and under that name")
        return {}

    def save_edits(self, source: Source, file: Path, edits: Edits) -> list[str]:
        assert isinstance(source, KerasArchive)
        assert edits.make_in
        contents, documents = source.contents, _documents(source)
        weights, compact = made = [temporary_in(file.parent), temporary_in(file.parent)]
        try:
            with open(weights, "wb") as stream, blaming(source.file):
                progress.begin("Unpacking the weights", contents.weights().size)
                for block in contents.open(KERAS_WEIGHTS).blocks():
                    progress.advance(stream.write(block))
            unused, notes = edits.make_in(weights, documents)
            if unused > _MUCH_UNUSED_BYTES:
                with Hdf5Source(weights) as edited:
                    notes = [*notes, *write_clone(edited, compact, Alterations())]
                weights.unlink()
                weights = compact
            span = FileSpan(weights)
            new: dict[str, Replacement] = {KERAS_WEIGHTS: (span.size, span.blocks())}
            for name, member in documents.items():
                if edits.texts is not None:
                    new[member] = len(raw := encode(edits.texts[name])), [raw]
            rewrite_zip(source.file, file, {}, {contents.prefix + k: v for k, v in new.items()})
        finally:
            remove_leftovers(made)
        return list(notes)

    def name_problem(self, name: str) -> str:
        problem = f"Keras will not load {name}: the ending .keras must be in lower case."
        return "" if name.endswith(".keras") else problem


def _documents(source: Source) -> dict[str, str]:
    assert isinstance(source, KerasArchive)
    return {name: member for name, member in DOCUMENTS.items() if member in source.contents.names}


def _pack(file: Path, like: Path, size: int, weights: Iterable[memoryview]) -> None:
    """Members are stored, not deflated, as Keras stores them."""
    contents = Contents(like)
    with new_archive(file) as archive, blaming(like):
        for name in contents.names:
            # Such a name would steer whoever unpacks the result.
            if name.startswith("/") or ".." in paths.parts(name):
                continue
            if name == KERAS_WEIGHTS:
                archive.add(name, size, weights)
            else:
                span = contents.open(name)
                archive.add(name, span.size, span.blocks())
