"""What the window asks for about attributes and objects, given as people type and select it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from h5studio.core import paths
from h5studio.core.errors import RefusedError
from h5studio.core.fit import not_editable, shown
from h5studio.core.json_text import indented
from h5studio.core.records import Family
from h5studio.core.source import Source
from h5studio.core.text import counted, decode
from h5studio.edits import attributes, incoming, literals, real_names, structure
from h5studio.edits.forms import TEXT, TEXT_LIST, AttributeForm
from h5studio.edits.pending import Pending, proposing
from h5studio.edits.review import review
from h5studio.edits.steps import Review, Step
from h5studio.hdf5.editing import stored_values as stored

# A text box stays quick up to these sizes.
MOST_CHARACTERS = 4_000_000
MOST_IN_A_LINE = 200_000


def attribute_form(source: Source, path: str, name: str) -> AttributeForm:
    with proposing(source, path) as pending:
        pending.tree.own_way(path)
        item = attributes.existing(pending, path, name)
    kind = item.type
    form = AttributeForm(name, kind.name + f" ({kind.detail})" * bool(kind.detail))
    if item.problem or kind.holds_references or kind.family is Family.OPAQUE:
        return replace(form, problem=item.problem or not_editable(kind).problem)
    value = b"" if item.value is None else item.value
    is_text = isinstance(value, bytes) and literals.is_typable(decode(value))
    if is_text:
        text = decode(value)
        is_one_line = attributes.is_json(value) and "\n" not in text
        spread = indented(text, MOST_CHARACTERS) if is_one_line else ""
        form = replace(form, text=spread or text, is_indented=bool(spread))
        form = replace(form, is_verbatim=kind.family is Family.TEXT)
    else:
        form = replace(form, text=literals.written(value, kind, MOST_IN_A_LINE))
    longest = max(map(len, form.text.split("\n")))
    if (
        len(form.text) > (MOST_CHARACTERS if is_text else MOST_IN_A_LINE)
        or longest > MOST_IN_A_LINE
    ):
        problem = "the value is too long to edit here; h5studio.edit can change it"
        return AttributeForm(name, form.type, problem=problem)
    return form


def submit_attribute(
    source: Source,
    path: str,
    old: AttributeForm | None,
    name: str,
    text: str,
    type: str | None,
    decimal: str | None = None,
) -> Step:
    """Add an attribute, or rename one and change its value. A `type` of None keeps the stored."""

    def assign(pending: Pending) -> Step:
        value: Any
        with pending.naming(path):
            dtype = None if type is None else stored.as_dtype(TEXT if type == TEXT_LIST else type)
            if old is None and name in pending.attrs(path):
                raise RefusedError(f"there is an attribute {name} already", advice="Edit that one")
            if type == TEXT or (old and old.is_verbatim and type is None):
                value = _on_one_line(name, text) if old and old.is_indented else text
            elif dtype is None:
                value = literals.parse(text, attributes.existing(pending, path, name).type, decimal)
            else:
                value = literals.parse(text, stored.type_for(dtype).described, decimal)
                value = [value] if type == TEXT_LIST and isinstance(value, str) else value
        return attributes.set_attribute(pending, path, name, value, dtype)

    makers = []
    if old and name != old.name:
        makers.append(lambda pending: attributes.rename_attribute(pending, path, old.name, name))
    if old is None or text != old.text or type is not None:
        makers.append(assign)
    return structure.each(source, f"Rename and change the attribute {name} of {path}", makers)


def _on_one_line(name: str, text: str) -> str:
    attributes.require_json(name, text)  # while its lines are still those that the person sees
    return re.sub(r"(,?)\s*\n\s*", lambda match: match[1] and ", ", text)


def new_dataset(source: Source, path: str, shape: str, type: str) -> Step:
    sizes = re.split(r"[\s,;x×*]+", shape.strip("()[], "))
    if not all(re.fullmatch("[0-9]{0,20}", size) for size in sizes):
        advice = "Write it like 100 × 3, or leave it empty for a single value"
        raise RefusedError(f"{shown(shape)} is not a shape", advice=advice)
    if re.search(r"[0-9],0[0-9]{2}", shape):
        advice = "Write lengths without a mark for thousands"
        raise RefusedError(f"{shown(shape)} is ambiguous", advice=advice)
    return structure.new_dataset(source, path, [int(size) for size in sizes if size], type)


def rename(source: Source, path: str, to: str) -> Review:
    return review(source, structure.move(source, path, to))


def rename_named(source: Source, key: str, to: str) -> Review:
    return review(source, real_names.rename(source, key, to))


def move_into(source: Source, chosen: Sequence[str], group: str) -> Review:
    makers = [
        partial(structure.move, path=path, to=paths.join(group, paths.name(path)))
        for path in chosen
    ]
    return review(source, structure.each(source, f"Move {_objects(chosen)} to {group}", makers))


def delete(source: Source, chosen: Sequence[str]) -> Review:
    makers = [partial(structure.delete, path=path) for path in chosen]
    steps = zip(*(path.split(".")[:-1] for path in chosen), strict=False)
    block = ".".join(each[0] for each in takewhile(lambda each: len(set(each)) == 1, steps))
    label = f"Delete {_objects(chosen)}" + f" of {block}" * bool(block)
    return review(source, structure.each(source, label, makers))


def duplicate(source: Source, chosen: Sequence[str]) -> Step:
    makers = [partial(structure.duplicate, path=path) for path in chosen]
    return structure.each(source, f"Duplicate {_objects(chosen)}", makers)


def paste(source: Source, places: Sequence[tuple[Path, str]], group: str) -> Step:
    """Copies get a free name. A group pasted onto itself lands beside itself."""

    def make(file: Path, path: str, pending: Pending) -> Step:
        is_own = file == pending.file
        into = paths.parent(path) if is_own and path == group else group
        to = structure.free_name(pending, into, paths.name(path) or file.stem)
        if is_own:
            return structure.duplicate(pending, path, to)
        return incoming.bring(pending, to, file, path)

    makers = [partial(make, *place) for place in places]
    return structure.each(source, f"Paste {_objects(places)} into {group}", makers)


def _objects(chosen: Sequence[object]) -> str:
    return counted(len(chosen), "object")
