"""Finding a checkpoint's index from whichever of its names a person gives."""

import codecs
import re
import warnings
from pathlib import Path, PureWindowsPath

from h5studio.core.encodings import head_text
from h5studio.core.errors import NotFoundError, ReadError, RefusedError
from h5studio.core.text import decode, encode, listed, natural_key
from h5studio.files.location import FileSpan, is_file, is_folder
from h5studio.formats.tensorflow.table import TABLE_MAGIC

CHECKPOINT_MEMBER = re.compile(r"(.+)\.(?:index|meta|data-[0-9]{5}-of-[0-9]{5})", re.DOTALL)
STATE_FILE = "checkpoint"
_STATE_BYTES = 1 << 16
_LATEST = re.compile(
    r"^\s*model_checkpoint_path\s*[:=][^\S\r\n]*(.*?)\s*$", re.MULTILINE | re.IGNORECASE
)
_QUOTES = "\"'“”\u2018’"
_QUOTED = re.compile(rf"([{_QUOTES}])((?:(?!\1)[^”’\\]|\\.)*)")


def index_of(prefix: Path) -> Path:
    return prefix.with_name(f"{prefix.name}.index")


def find_index(path: Path) -> tuple[Path, list[str]]:
    """The index that a prefix, folder, `checkpoint` file or member means, and notes on the choice.

    It may not exist.
    """
    if is_file(index_of(path)) and not is_file(path):
        return index_of(path), []
    if is_folder(path):
        state = path / STATE_FILE
        return _latest(state) if state.is_file() else (_only_index(path), [])
    if member := CHECKPOINT_MEMBER.fullmatch(path.name):
        return index_of(path.with_name(member[1])), []
    if ends_as_table(path):
        raise ReadError(
            "this is a checkpoint in the single-file format that TensorFlow used before 1.0, "
            "or an index that has lost its name",
            file=path,
            advice="Load it in TensorFlow and save it again; or end an index's name with .index",
        )
    return _latest(path)


def ends_as_table(path: Path) -> bool:
    span = FileSpan(path)
    return span.size > 48 and span.read(span.size - len(TABLE_MAGIC)) == TABLE_MAGIC


def _indexes(folder: Path) -> list[str]:
    return sorted((file.name for file in folder.glob("?*.index")), key=natural_key)


def _only_index(folder: Path) -> Path:
    names = _indexes(folder)
    if len(names) != 1:
        raise RefusedError(
            f"the folder holds several checkpoints ({listed(names)}) and no `checkpoint` file "
            "to say which is the latest",
            file=folder,
            advice="Open one of the .index files",
        )
    return folder / names[0]


def _latest(state: Path) -> tuple[Path, list[str]]:
    span = FileSpan(state)
    text = head_text(span.read(0, min(span.size, _STATE_BYTES))).replace("\r", "\n")
    present = _indexes(state.parent)
    advice = f"Open {listed(present, most=3)} instead" if present else "Put the files beside it"
    named = _LATEST.findall(text)
    if len(set(named)) != 1 or not named[0].strip(_QUOTES):
        problem = 'it has no single line like model_checkpoint_path: "model.ckpt"'
        raise ReadError(problem, file=state, advice=advice)
    spellings = _spellings(named[0])
    # The folder that it names is often on another computer, so look here first.
    places = [state.parent / PureWindowsPath(name).name for name in spellings]
    places += [state.parent / name.replace("\\", "/") for name in spellings]
    for place in places:
        member = CHECKPOINT_MEMBER.fullmatch(place.name)
        index = place.parent / f"{member[1] if member else place.name}.index"
        if is_file(index):
            others = [name for name in present if name != index.name]
            note = f"This is the latest checkpoint, {index.stem}; also here: {listed(others)}."
            return index, [note] if others else []
    raise NotFoundError(
        f"it names the checkpoint {spellings[0]}, but {places[0].name}.index is missing",
        file=state,
        advice=advice,
    )


def _spellings(value: str) -> list[str]:
    """The path as TensorFlow escapes it, and as a person types one with backslashes."""
    quoted = _QUOTED.match(value)
    typed = (quoted[2] if quoted else value.partition(" #")[0]).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            unescaped = decode(codecs.escape_decode(encode(typed))[0])
    except ValueError:
        return [typed]
    return [unescaped, typed] if unescaped.isprintable() else [typed]
