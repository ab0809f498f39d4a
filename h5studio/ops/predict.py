"""Writing what a model, or one of its layers, gives for each row of a data file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from h5studio.analysis.scoring import Data, data_of, load_one_output
from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.output_values import OutputTensor
from h5studio.core.plans import Outcome, Report, Sealed
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, listed, shape_text
from h5studio.files.output import Staging
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.formats.detect import open_source
from h5studio.formats.table import EXPORTED
from h5studio.hdf5.protection import protected
from h5studio.models.running.batches import outputs_of, probe


@dataclass(frozen=True, slots=True)
class Prediction:
    model: Path
    data: Path
    inputs: tuple[str, ...]
    layer: str | None
    like: Path | None
    spare_rows: bool

    @contextmanager
    def opened(self) -> Iterator[tuple[Data, OutputTensor, tuple[Stamp, ...]]]:
        """The output's values are worked out only as its blocks are read."""
        with open_source(self.model) as model, open_source(self.data) as source:
            files = *model.info().files, *source.info().files, *filter(None, [self.like])
            stamps = tuple(map(Stamp.of, files))
            data = data_of(source, self.inputs, spare_rows=self.spare_rows)
            network, _ = load_one_output(model, self.layer, self.like)
            (first,), _ = probe(network, data.rows)
            tensor = OutputTensor(
                network.output_names[0],
                (len(data.rows[0]), *first.shape[1:]),
                first.dtype,
                lambda: (outputs for _, (outputs,) in outputs_of(network, data.rows)),
            )
            yield data, tensor, stamps


@protected
def plan(
    model: Path,
    data: Path,
    inputs: Sequence[str],
    out: Path,
    *,
    layer: str | None = None,
    like: Path | None = None,
    spare_rows: bool = False,
    force: bool = False,
) -> Plan[Prediction]:
    output = out.absolute()
    exported = EXPORTED.get(output.suffix.lower())
    if not exported or exported.delimiter:
        raise RefusedError(
            "predictions are written as .npy", file=output, advice="End it with .npy"
        )
    work = Prediction(model, data, tuple(inputs), layer, like, spare_rows)
    with work.opened() as (found, tensor, stamps):
        facts = (
            ("From", f"{data.name}: {listed([rows.path for rows in found.rows])}"),
            ("Layer", tensor.path),
            ("Values", f"{shape_text(tensor.shape)}, {tensor.dtype}"),
            ("To", f"{output} ({format_size(tensor.nbytes)})"),
        )
    headline = f"Run {model.name} on {counted(tensor.shape[0], 'row')}"
    report = Report(headline, facts, notes=found.notes, warnings=found.warnings)
    return Plan(report, stamps, (output,), Sealed(work), force, needed_bytes=tensor.nbytes)


def run(plan: Plan[Prediction]) -> Outcome:
    work, (output,) = plan.work.open(), plan.outputs
    with Staging(plan.inputs, force=plan.force) as staging, work.opened() as (_, tensor, _):
        progress.begin(f"Running {work.model.name}", tensor.shape[0], "rows")
        with open(staging.add(output), "wb") as stream:
            header = {"descr": tensor.dtype.str, "fortran_order": False, "shape": tensor.shape}
            np.lib.format.write_array_header_1_0(stream, header)
            for block in tensor.blocks():
                stream.write(np.ascontiguousarray(block, tensor.dtype).data)
    return Outcome(Report(f"Wrote {output} ({format_size(output.stat().st_size)})"), (output,))
