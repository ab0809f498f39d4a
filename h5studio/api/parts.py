"""`h5studio.split` and `h5studio.merge`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from h5studio.api.running import carry_out
from h5studio.core.errors import StrPath
from h5studio.ops import merge as merging
from h5studio.ops import split as splitting


def split(
    path: StrPath,
    *,
    max_size: int | str | None = None,
    parts: int | None = None,
    out_dir: StrPath | None = None,
    shards: bool = False,
    with_script: bool = False,
    force: bool = False,
) -> list[Path]:
    """Split a file into parts of at most `max_size` (bytes, or text such as "90MiB"), or into
    `parts` parts of about one size. Returns their paths, in order.

    They go to `out_dir`, by default a new folder beside the file. `force` replaces earlier parts.
    `with_script` adds a script that restores the file with Python alone; its path comes last.
    `shards` writes what Transformers loads instead: the index, the shards and their config.
    """
    plan = splitting.plan(
        path,
        max_size=max_size,
        parts=parts,
        out_dir=out_dir,
        shards=shards,
        with_script=with_script,
        force=force,
    )
    return list(carry_out(plan, splitting.run).outputs)


def merge(
    files: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    case: Literal["parts", "pieces", "union", "repair", "concat"] | None = None,
    concat: bool = False,
    axis: int | None = None,
    counter: str | Sequence[str] | None = None,
    offset: str | Sequence[str] | None = None,
    join: str | Sequence[str] | None = None,
    spare_rows: bool = False,
    on_conflict: Literal["error", "first", "last", "group"] = "error",
    like: StrPath | None = None,
    layer_order: Sequence[str] | None = None,
    accept_order: bool = False,
    force: bool = False,
) -> Path:
    """Merge parts, byte pieces or HDF5 files into `out`, and return its path.

    The case is worked out from the files unless `case` names it; `concat=True` joins same-named
    datasets along `axis`, without the rows past `last_index` unless `spare_rows` is set.
    A table that every file repeats is kept once, unless `join` names it. The numbers in a `counter`
    go on from file to file, and those in an `offset` move with the rows that they point to.
    `like` and `layer_order` restore what a damaged Keras file has lost; `accept_order` confirms
    the order that is proposed.
    """
    plan = merging.plan_as_typed(
        [files] if isinstance(files, str | os.PathLike) else files,
        out,
        case=case,
        concat=concat,
        axis=axis,
        counter=counter,
        offset=offset,
        join=join,
        spare_rows=spare_rows,
        on_conflict=on_conflict,
        like=like,
        layer_order=layer_order,
        accept_order=accept_order,
        force=force,
    )
    return carry_out(plan, merging.run).outputs[0]
