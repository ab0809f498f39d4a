"""What Average tells its user. The wizard reads `Details`, so nothing here loads HDF5."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from h5studio.core import paths
from h5studio.core.options import DATA
from h5studio.core.outline import name_and_path
from h5studio.core.plans import Table
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, listed, shape_text
from h5studio.models.pairing import BY_ORDER, Pairing
from h5studio.models.similarity import Likeness
from h5studio.ops.averaging.selection import Selection

if TYPE_CHECKING:
    from h5studio.models.alignment.aligning import Alignment

_MOST_ROWS = 1000


@dataclass(frozen=True, slots=True)
class Details:
    labels: tuple[str, ...]
    likeness: Likeness  # after aligning, if the folds were aligned
    is_aligned: bool
    offers_alignment: bool  # the folds are unlike, and aligning them is possible
    needs_like: bool  # it would be possible with a configuration
    suggested_name: str


def tally(selection: Selection) -> str:
    distinct, dropped = selection.distinct, selection.dropped
    values = counted(sum(row[0].count for row in distinct), "value")
    size = format_size(sum(weight.nbytes for weight in dropped))
    text = f"{len(distinct):,} averaged ({values}), {len(selection.copied):,} copied"
    return f"{text}, {len(dropped):,} dropped" + (
        f" ({size} of optimizer state)" if dropped else ""
    )


def alignment_notes(alignment: "Alignment", first: str, *, has_data: bool) -> Iterator[str]:
    how = "activations." if has_data else f"weights; {DATA} does much better for deep models."
    yield (
        f"Aligned the units of {listed(alignment.layers)} to those of {first} by their {how} "
        "Expect about one fold's accuracy at best: a mean does not reliably beat the best fold."
    )
    if alignment.unaligned:
        layers, reasons = zip(*alignment.unaligned, strict=True)
        others = ", among other reasons" * (len(set(reasons)) > 1)
        yield f"Not aligned: {listed(layers)}, because {reasons[0]}{others}."


def tables(
    selection: Selection,
    pairing: Pairing,
    labels: Sequence[str],
    alignment: "Alignment | None",
    name: Callable[[str], str],
) -> Iterator[Table]:
    yield from _table("Not aligned", ("Layer", "Why"), alignment.unaligned if alignment else ())
    shown = len(labels) if pairing.method == BY_ORDER else 1
    names = {row[0].path: f"{row[0].layer}/{row[0].role}" for row in selection.averaged}
    needs_names = any(name_and_path(name, path) != path for path, name in names.items())
    yield from _table(
        "Pairing",
        (*(labels if shown > 1 else ["Tensor"]), "Shape", "Type", *["Name"] * needs_names),
        (
            (
                *(weight.path for weight in row[:shown]),
                shape_text(row[0].shape),
                row[0].type.name,
                *[names[row[0].path]] * needs_names,
            )
            for row in selection.averaged
        ),
    )
    yield from _table(
        "Copied from the first fold",
        ("Tensor", "Why"),
        (
            (
                name(item.weight.path),
                item.reason + (", though the folds differ" if item.differs else ""),
            )
            for item in selection.copied
        ),
    )
    counts = dict.fromkeys(selection.dropped_roots, 0)
    for weight in selection.dropped:
        path = weight.path
        while path not in counts and path != paths.ROOT:
            path = paths.parent(path)
        counts[path] = counts.get(path, 0) + 1
    yield from _table(
        "Dropped optimizer state",
        ("Path", "Tensors"),
        ((root, f"{count:,}") for root, count in counts.items()),
    )


def _table(title: str, columns: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> list[Table]:
    every = list(rows)
    if len(every) > _MOST_ROWS:
        title += f" (the first {_MOST_ROWS:,} of {len(every):,})"
    return [Table(title, columns, tuple(every[:_MOST_ROWS]))] if every else []


def likeness_text(likeness: Likeness) -> str:
    if not likeness.pairs:
        return "unknown, as there are no kernels to compare"
    low, high = (f"{likeness.pairs[at][0]:.3f}" for at in (0, -1))
    text = f"cosine of the kernels {low if low == high else f'{low} to {high}'}"
    if likeness.share_read < 1:
        share = min(99, 100 * likeness.share_read)
        text += f", estimated from {share:.2g}% of the values"
    return text
