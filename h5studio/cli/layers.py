"""The command `layers`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from h5studio.cli import printing
from h5studio.cli.running import FILE, json_option, run
from h5studio.core.text import printable
from h5studio.workers.calls import call, opened
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis import layers as listing
else:
    listing = remote("h5studio.analysis.layers")

_COLUMNS = ["Layer (type)", "Output Shape", "Param #", "Connected to"]
_EXAMPLES = """\b
Examples:
  h5studio layers model.keras
  h5studio layers saved_model/ --json
"""


@click.command("layers", epilog=_EXAMPLES)
@click.argument("model", type=FILE)
@json_option
def layers(model: Path, as_json: bool) -> None:
    """List a model's layers, as Keras's summary does.

    Gives each layer's name, type, output shape, parameters and inputs. The layers of a nested
    model are indented below it. A shape that cannot be worked out is shown as ?.
    """
    job = call(listing.list_layers, opened(model))
    title, found, trainable, warnings = run(job, on_restart=lambda: None)
    if as_json:
        printing.print_json(found)
    else:
        _print_summary(title, found, trainable)
    for warning in warnings:
        printing.warn(warning)


def _print_summary(title: str, found: dict[str, Any], trainable: int | None) -> None:
    body = list(_rows(found["layers"], ""))
    width = max(len(row[2]) for row in (_COLUMNS, *body))
    # A file without wiring has nothing to put in two of the columns.
    kept = [at for at in range(4) if at % 2 == 0 or any(row[at].strip("?") for row in body)]
    rows = ([*row[:2], row[2].rjust(width), row[3]] for row in (_COLUMNS, *body))
    printing.out(printable(title) + "\n")
    printing.print_rows([row[at] for at in kept] for row in rows)
    printing.out(f"\nTotal params: {found['parameters']:,}")
    if trainable is not None:
        printing.out(f"Trainable params: {trainable:,}")
        printing.out(f"Non-trainable params: {found['parameters'] - trainable:,}")
    for note in found.get("notes", ()):
        printing.out(printable(note))


def _rows(listed: list[dict[str, Any]], indent: str) -> Iterator[list[str]]:
    for layer in listed:
        kind = f" ({layer['type']})" if layer["type"] else ""
        yield [
            indent + layer["name"] + kind,
            "?" if layer["output_shape"] is None else str(tuple(layer["output_shape"])),
            f"{layer['parameters']:,}",
            ", ".join(layer["inputs"]),
        ]
        yield from _rows(layer.get("layers", []), indent + "  ")
