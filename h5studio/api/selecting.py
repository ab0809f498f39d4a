"""`h5studio.select`."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path

from h5studio.api.running import carry_out
from h5studio.core.errors import StrPath
from h5studio.core.text import several
from h5studio.ops import select as selecting


def select(
    file: StrPath,
    out: StrPath,
    *,
    where: str | None = None,
    rows: str | slice | range | tuple[int, int] | None = None,
    unique: str | Sequence[str] | None = None,
    divide: str | Mapping[str, float | str] | None = None,
    folds: int | None = None,
    stratify: str | None = None,
    seed: int | None = None,
    along: str | Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    axis: int | None = None,
    spare_rows: bool = False,
    force: bool = False,
) -> Path | list[Path]:
    """Write the rows of `file` that pass `where`, `rows` and `unique` to `out`; return its path.

    Every dataset with as many rows stays in step, unless `keep` names it; all else is copied.
    With `divide={"train": 0.9, "test": 0.1}` or `folds=5`, the rows are dealt out to files named
    after `out`, whose paths are returned.
    """
    if isinstance(rows, tuple) and len(rows) == 2:
        rows = slice(*rows)
    if isinstance(rows, slice | range):
        rows = ":".join("" if n is None else str(n) for n in (rows.start, rows.stop, rows.step))
    if isinstance(divide, Mapping):
        divide = ", ".join(f"{name}={_share(share)}" for name, share in divide.items())
    plan = selecting.plan(
        Path(file),
        Path(out),
        where=where,
        rows=None if rows is None else str(rows),
        unique=several(unique),
        divide=several(divide),
        folds=folds,
        stratify=stratify,
        seed=seed,
        along=several(along),
        keep=several(keep),
        axis=axis,
        spare_rows=spare_rows,
        force=force,
    )
    outputs = carry_out(plan, selecting.run).outputs
    return list(outputs) if divide or folds else outputs[0]


def _share(share: float | str) -> object:
    """Three times 1 / 3 is all of the rows."""
    return share if isinstance(share, str) else Fraction(share).limit_denominator(10**8)
