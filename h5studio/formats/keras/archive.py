"""Reading a `.keras` model in place."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import xxhash

from h5studio.core import paths, progress
from h5studio.core.attribute_names import CONFIG, METADATA
from h5studio.core.errors import ReadError
from h5studio.core.numpy_types import TEXT
from h5studio.core.placement import Placement
from h5studio.core.records import Attribute, FileInfo, Node, Trait
from h5studio.core.sizes import format_size
from h5studio.core.source import Original
from h5studio.core.text import decode, listed
from h5studio.files.location import FileSpan
from h5studio.files.spans import DamageError, Span, blaming, damage_text
from h5studio.files.zip_members import list_members
from h5studio.formats.keras import KERAS_WEIGHTS
from h5studio.formats.tensor_tree import text_attribute, total_size
from h5studio.hdf5.reading import twins
from h5studio.hdf5.reading.files import open_file
from h5studio.hdf5.reading.placement import find_placement
from h5studio.hdf5.reading.source import Hdf5Source

MAX_JSON_BYTES = 256 << 20
# Up to here the weights' checksum is verified on opening; `verify` takes any size.
_VERIFIED_BYTES = 32 << 20
DOCUMENTS = {CONFIG: "config.json", METADATA: "metadata.json"}


class Contents:
    """The files of a model, by their names within it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_folder = path.is_dir()
        self._members = {} if self.is_folder else list_members(path)
        names = _folder_names(path) if self.is_folder else list(self._members)
        weights = [name for name in names if paths.name(name) == KERAS_WEIGHTS]
        if not weights:
            is_pickled = any(name.endswith("model.weights.npz") for name in names)
            raise ReadError(
                "its weights are pickled in model.weights.npz, and unpickling can run code"
                if is_pickled
                else f"this Keras archive has no weights: {KERAS_WEIGHTS} is missing from it",
                file=path,
                advice="Save the model again with Keras's default settings",
            )
        if KERAS_WEIGHTS not in weights and len(weights) > 1:
            raise ReadError("this archive holds several models", file=path, advice="Unpack it")
        # Someone who unzips a model and zips its folder adds a level.
        self.prefix = min(weights, key=len).removesuffix(KERAS_WEIGHTS)
        self.names = [name[len(self.prefix) :] for name in names if name.startswith(self.prefix)]

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(self.path / name for name in self.names) if self.is_folder else (self.path,)

    @property
    def is_deflated(self) -> bool:
        return not self.is_folder and self._members[self.prefix + KERAS_WEIGHTS].is_deflated

    def open(self, name: str, *, checked: bool = True) -> Span:
        if self.is_folder:
            return FileSpan(self.path / name)
        member = self._members[self.prefix + name]
        return member.open_checked() if checked else member.open()

    def weights(self) -> Span:
        with blaming(self.path):
            return self.open(KERAS_WEIGHTS, checked=False)


def _folder_names(folder: Path) -> list[str]:
    files: Iterable[Path] = [
        *(folder / name for name in ("metadata.json", "config.json", KERAS_WEIGHTS)),
        *sorted((folder / "assets").rglob("*")),
    ]
    return [file.relative_to(folder).as_posix() for file in files if file.is_file()]


def _lines(name: str, span: Span) -> list[str]:
    if span.size > MAX_JSON_BYTES:
        raise DamageError(f"{name} is beyond the limit of {format_size(MAX_JSON_BYTES)}")
    return [decode(line) for line in span.read().splitlines()]


class KerasArchive(Hdf5Source):
    """The weights, with the model's JSON documents as further attributes of the root."""

    def __init__(self, path: Path) -> None:
        self.contents = Contents(path)
        super().__init__(path, self.contents.weights())
        self._listing: twins.Listing | None = None
        self._checksum_warnings: tuple[str, ...] | None = None

    def info(self) -> FileInfo:
        contents, inner = self.contents, super().info()
        if "config.json" in contents.names:
            notes = ["A .keras model holds its configuration and its weights."]
        else:
            notes = ["It has no config.json, so the order and settings of its layers are unknown."]
        if others := sorted({*contents.names} - {KERAS_WEIGHTS, *DOCUMENTS.values()}):
            notes.append(f"Its other files are neither shown nor converted: {listed(others)}.")
        traits = Trait.CLONEABLE | Trait.MODEL | Trait.NUMBERED | Trait.PLACED
        packing = "zip, deflated" if contents.is_deflated else "zip"
        return replace(
            inner,
            format="keras",
            title="Keras model",
            size=total_size(contents.files),
            files=contents.files,
            notes=tuple(notes),
            warnings=(*inner.warnings, *self._verified()),
            facts=(("Packed as", "folder" if contents.is_folder else packing), *inner.facts),
            is_part=False,
            traits=traits if contents.is_folder else traits | Trait.ARCHIVE | Trait.REWRITTEN,
            unconverted=tuple(notes[1:]),
        )

    def originals(self) -> Sequence[Original]:
        weights = self.contents.weights()
        return [Original(weights.size, lambda: open_file(self.file, weights))]

    def walk(self, path: str = paths.ROOT) -> Iterator[Node]:
        found = self._recalled() if path == paths.ROOT else None
        return iter(found.nodes) if found else super().walk(path)

    def _recalled(self) -> twins.Listing | None:
        if not (self._listing or self.contents.is_deflated):
            self._listing = twins.recall(self.contents.weights())
        return self._listing

    def placement(self, nodes: Sequence[Node]) -> Placement:
        with blaming(self.file):
            places = {name: self.contents.open(name).place() for name in self.contents.names}
        if not (weights := places[KERAS_WEIGHTS]):
            return Placement()
        file, start, checksum = weights
        found = self._recalled() or twins.remember(
            self.contents.weights(), nodes, find_placement(self.h5, super().info(), nodes)
        )
        runs = {
            path: run._replace(offset=start + run.offset, file=file, checksum=checksum)
            for path, run in found.placement.runs.items()
        }
        checksums = tuple(place.checksum for place in places.values() if place and place.checksum)
        return Placement(
            runs,
            checksums=checksums if len(checksums) == len(places) else (),
            digest=found.placement.digest and found.placement.digest + self._documents_digest(),
        )

    def _documents_digest(self) -> bytes:
        """Without the time of saving, and with the addresses of shared objects numbered anew."""
        seen: dict[bytes, int] = {}
        text = repr([(x.name, x.value, x.problem) for x in self.attributes(paths.ROOT)]).encode()
        text = re.sub(rb'"date_saved": "[^"]*"', b"", text)
        text = re.sub(
            rb'(?<="shared_object_id": )\d+',
            lambda x: b"%d" % seen.setdefault(x[0], len(seen)),
            text,
        )
        return xxhash.xxh3_128_digest(text)

    def verify(self) -> None:
        contents = self.contents
        names = () if contents.is_folder else contents.names
        progress.begin("Verifying checksums", total_size(contents.files))
        for name in names:
            try:
                for block in contents.open(name).blocks():
                    progress.advance(len(block))
            except DamageError as error:
                raise ReadError(f"{name}: {damage_text(error)}", file=self.file) from None

    def word_lists(self) -> dict[str, Sequence[str]]:
        names = (name for name in self.contents.names if name.endswith("vocabulary.txt"))
        with blaming(self.file):
            return {name: _lines(name, self.contents.open(name)) for name in names}

    def _verified(self) -> tuple[str, ...]:
        if self._checksum_warnings is None:
            self._checksum_warnings = ()
            try:
                weights = self.contents.open(KERAS_WEIGHTS)
                for _ in weights.blocks() if weights.size <= _VERIFIED_BYTES else ():
                    pass
            except DamageError as error:
                warning = f"Values in {KERAS_WEIGHTS} may be wrong, as {damage_text(error)}"
                self._checksum_warnings = (warning,)
        return self._checksum_warnings

    def attributes(self, path: str) -> list[Attribute]:
        found = super().attributes(path)
        if paths.normalize(path) != paths.ROOT:
            return found
        documents = {
            name: self._document(name, member)
            for name, member in DOCUMENTS.items()
            if member in self.contents.names
        }
        return [*documents.values(), *(item for item in found if item.name not in documents)]

    def attribute_names(self, path: str) -> list[str]:
        is_root = paths.normalize(path) == paths.ROOT
        own = [name for name, member in DOCUMENTS.items() if member in self.contents.names]
        return list(dict.fromkeys([*own * is_root, *super().attribute_names(path)]))

    def _document(self, name: str, member: str) -> Attribute:
        try:
            span = self.contents.open(member)
            if span.size <= MAX_JSON_BYTES:
                return text_attribute(name, span.read())
            problem = f"{member} is beyond the limit of {format_size(MAX_JSON_BYTES)}."
        except DamageError as error:
            problem = f"{member}: {damage_text(error)}"
        except ReadError as error:
            problem = error.explanation
        return Attribute(name, None, TEXT, (), problem)
