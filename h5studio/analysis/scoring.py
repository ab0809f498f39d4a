"""Opening a model and a data file to run the one on the other, and scoring models."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import paths, progress
from h5studio.core.attribute_names import CONFIG
from h5studio.core.errors import RefusedError
from h5studio.core.options import LAYER, LIKE
from h5studio.core.records import Family, Trait
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.formats.detect import open_source
from h5studio.models import list_objects, read_model
from h5studio.models.keras import config
from h5studio.models.pairing import pair_strictly
from h5studio.models.running.batches import Rows, Runnable, outputs_of, probe
from h5studio.models.running.network import Network
from h5studio.models.running.onnx_network import OnnxNetwork
from h5studio.models.running.scores import Tally, compiled_loss
from h5studio.models.walked import Walked

_LIKE = f"Use a whole Keras model, or give one, or its config.json, with {LIKE}"


@dataclass(frozen=True, slots=True)
class Data:
    """Datasets that have the same number of rows."""

    rows: tuple[Rows, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def data_of(source: Source, names: Sequence[str], *, spare_rows: bool = False) -> Data:
    nodes = [source.dataset(path) for path in names]
    if not nodes:
        raise RefusedError("no dataset is named", file=source.file, advice="Name the inputs")
    in_use = RowsInUse(source, spare_rows=spare_rows, together=[node.path for node in nodes])
    found: list[Rows] = []
    for node in map(in_use.trim, nodes):
        assert node.type is not None
        rows = Rows(source, node.path, node.shape or ())
        if node.type.family not in (Family.FLOAT, Family.INTEGER, Family.BOOL):
            problem = f"a model expects real numbers, and got {node.type.name}"
            raise rows.refusal(problem, "Choose a dataset of numbers")
        if not rows.shape or 0 in rows.shape:
            raise rows.refusal("it has no rows with values", "Choose another dataset")
        if found and len(rows) != len(found[0]):
            problem = f"it has {counted(len(rows), 'row')}, and {found[0].path} {len(found[0]):,}"
            raise rows.refusal(problem, "Choose datasets with the same rows")
        found.append(rows)
    warnings = *source.info().warnings, *in_use.warnings.values()
    return Data(tuple(found), tuple(in_use.summary), warnings)


class _Configured(Walked):
    """A file of weights, as if it held the configuration too."""

    def __init__(self, source: Source, configuration: Any) -> None:
        super().__init__(source, list_objects(source))
        self._added = {CONFIG: json.dumps(configuration)}

    def attrs(self, path: str = paths.ROOT) -> dict[str, Any]:
        return super().attrs(path) | (self._added if path == paths.ROOT else {})


def load_network(
    source: Source, *, layer: str = "", like: Path | None = None
) -> tuple[Network, str]:
    """The network, and its `compiled_loss`. `like` serves a file that holds only weights."""
    model = read_model(source)
    if not model.graph_known and like:
        if (configuration := config.read_file(like, _LIKE)) is None:
            with open_source(like) as whole:
                pattern = read_model(whole)
                own = {a.path: b.path for a, b in pair_strictly([pattern, model]).rows}
                network = Network.load(
                    whole,
                    pattern,
                    layer=layer,
                    read=lambda w: source.read(own.get(w.path) or own[w.counts_as]),
                )
            return network, compiled_loss(pattern)
        model = read_model(_Configured(source, configuration))
    if not model.graph_known:
        problem = "this file does not say how Keras layers are connected, so it cannot be run"
        raise RefusedError(problem, file=like or source.file, advice=_LIKE)
    return Network.load(source, model, layer=layer), compiled_loss(model)


def load_runnable(
    source: Source, layer: str | None = None, like: Path | None = None
) -> tuple[Runnable, str]:
    """With its `compiled_loss`, where that is sure to be about its output."""
    if Trait.ONNX_RUNTIME in source.info().traits:
        return OnnxNetwork(source, layer or ""), ""
    network, compiled = load_network(source, layer=layer or "", like=like)
    return network, "" if layer or len(network.output_names) > 1 else compiled


def load_one_output(source: Source, layer: str | None, like: Path | None) -> tuple[Runnable, str]:
    network, compiled = load_runnable(source, layer, like)
    if len(names := network.output_names) > 1:
        raise RefusedError(
            f"the model has {len(names)} outputs: {listed(names, most=20)}",
            file=source.file,
            advice=f"Choose one with {LAYER}",
        )
    return network, compiled


def score_models(
    models: Sequence[Path],
    data: Path,
    inputs: Sequence[str],
    labels: str,
    *,
    layer: str | None = None,
    like: Path | None = None,
    spare_rows: bool = False,
) -> tuple[list[dict[str, Any]], tuple[str, ...], tuple[str, ...]]:
    """A record for each model, then notes and warnings. One model is in memory at a time."""

    def loaded(file: Path) -> tuple[Runnable, str]:
        with open_source(file) as model:
            return load_one_output(model, layer, like)

    with open_source(data) as source:
        found = data_of(source, [*inputs, labels], spare_rows=spare_rows)
        *given, wanted = found.rows
        for file in models[1:]:  # so that the last is not refused after all the others have run
            probe(loaded(file)[0], given)
        scores, warnings = [], list(found.warnings)
        for file in models:
            network, compiled = loaded(file)
            tally = Tally(wanted, compiled)
            progress.begin(f"Running {file.name}", len(wanted), "rows")
            for rows, (outputs,) in outputs_of(network, given):
                tally.add(rows, outputs)
            scores.append({"model": str(file), **asdict(tally.score())})
            if count := tally.unfinished_rows:
                warnings.append(f"{file} gives NaN or infinite values for {counted(count, 'row')}.")
    return scores, found.notes, tuple(warnings)
