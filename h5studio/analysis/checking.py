"""Checking a whole file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from h5studio.analysis.rows.health import DataCheck
from h5studio.conventions.decoded import decoded, decoding_of
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import paths, progress
from h5studio.core.errors import ReadError
from h5studio.core.outline import Outline
from h5studio.core.records import Kind, Node
from h5studio.core.source import Source
from h5studio.models import Model, is_model, list_objects, read_model
from h5studio.models.health.findings import Finding, Health, Severity
from h5studio.models.health.loading import loading_faults
from h5studio.models.health.value_faults import Inspection, may_be_meant
from h5studio.models.outline import outline_of
from h5studio.models.records import is_tensor


def check(source: Source, *, spare_rows: bool = False) -> Health:
    """Read every value once. Each finding is also handed out early, as a partial result."""
    progress.begin("Listing objects")
    nodes = list_objects(source)
    model = read_model(source, nodes) if is_model(source, nodes) else None
    in_use = RowsInUse(source, spare_rows=spare_rows)
    datasets = [in_use.trim(node) for node in _datasets(source, nodes, model)]
    outline = outline_of(model, nodes) if model else Outline()
    findings = []
    for finding in _findings(source, nodes, datasets, model):
        findings.append(replace(finding, name=outline.name_of(finding.path)))
        progress.partial(findings[-1])
    unread = {finding.path for finding in findings if finding.kind == "unreadable"}
    data = DataCheck(source, [] if model else [n for n in datasets if n.path not in unread])
    for finding in data.findings():
        findings.append(finding)
        progress.partial(finding)
    findings.sort(key=lambda finding: finding.severity is not Severity.FAULT)
    values = sum(node.count for node in datasets if node.path not in unread)
    notes = *in_use.summary, *(f"{path}: {text}" for path, text in in_use.warnings.items())
    unreadable = sum(
        bool(node.problem) and node.kind is Kind.DATASET and not node.same_as for node in nodes
    )
    count = len(datasets) + unreadable
    return Health(tuple(findings), count, values, (*notes, *data.notes), tuple(data.tables))


def check_every_row(source: Source) -> Health:
    return check(source, spare_rows=True)


def _datasets(source: Source, nodes: Sequence[Node], model: Model | None) -> list[Node]:
    """Each dataset once, a model's weights first and in its order."""
    by_path = {node.path: node for node in nodes if is_tensor(node) and not node.link}
    weights = [
        by_path.get(weight.path) or source.node(weight.path)
        for weight in (model.weights if model else ())
        if not weight.same_as
    ]
    rest = [
        node
        for node in by_path.values()
        if not node.same_as and not (model and model.layer_of(node.path))
    ]
    return [node for node in (*weights, *rest) if not node.problem]


def _findings(
    source: Source, nodes: Sequence[Node], datasets: Sequence[Node], model: Model | None
) -> Iterator[Finding]:
    info = source.info()
    if info.is_part:
        yield Finding(paths.ROOT, "part", "This is one part of a split file", Severity.CAUTION)
    try:
        source.verify()
    except ReadError as error:
        yield Finding(paths.ROOT, "damaged", error.explanation)
    else:
        for warning in info.warnings:
            if info.is_truncated or warning in info.faults:
                yield Finding(paths.ROOT, "damaged", warning)
            else:
                yield Finding(paths.ROOT, "incomplete", warning, Severity.CAUTION)
    if model:
        yield from loading_faults(source, model, nodes)
    for node in nodes:
        if node.link and node.link.leads_to is None:
            target = ":".join(filter(None, (node.link.file, node.link.target)))
            message = node.problem or f"Its target {target} is not there"
            yield Finding(node.path, "broken-link", message, Severity.CAUTION)
        elif node.problem:
            yield Finding(node.path, "unreadable", node.problem)
    progress.begin("Checking values", sum(node.nbytes for node in datasets))
    view = decoded(source)
    for node in datasets:
        for finding in _dataset_findings(source, node, model):
            if not (finding.kind == "nan" and _nan_is_missing(view, node.path)):
                yield finding


def _nan_is_missing(view: Source, path: str) -> bool:
    """In the dataset, or in the table that it is part of."""
    found = (decoding_of(view, each) for each in paths.lineage(path))
    return any(each and each.nan_is_missing for each in found)


def _dataset_findings(source: Source, node: Node, model: Model | None) -> Iterator[Finding]:
    weight = model.weight_at(node.path) if model else None
    inspection = Inspection(node, weight, model.layer_of(node.path) if model else None)
    try:
        progress.working_on(source.file, node.path)
        storage = None if source.chunks(node.path) else source.storage(node.path)
        inspection.read(source)
    except ReadError as error:
        yield Finding(node.path, "unreadable", error.explanation)
        return
    is_keras = model and model.layout.is_keras and model.layer_of(node.path)
    if storage and storage.layout == "virtual" and is_keras:
        yield Finding(node.path, "linked-weight", "This is a virtual dataset")
    if storage and storage.layout in ("virtual", "external"):
        for warning in storage.warnings:
            yield Finding(node.path, "incomplete", warning, Severity.CAUTION)
    for finding in inspection.findings():
        is_meant = model and weight and may_be_meant(finding, weight, model.layout)
        yield replace(finding, severity=Severity.CAUTION) if is_meant else finding
