"""Choosing the datasets for a model, and opening both."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from h5studio.analysis.activations.records import Feed, Offer
from h5studio.analysis.class_names import Labels
from h5studio.analysis.data_choices import datasets_of, fits, likeliest_inputs, titled
from h5studio.analysis.labels import find_class_names, find_labels
from h5studio.analysis.scoring import data_of, load_runnable
from h5studio.core.cells import texts
from h5studio.core.errors import RefusedError
from h5studio.core.source import Source
from h5studio.models.reading import is_model, known_model
from h5studio.models.records import Input
from h5studio.models.running.batches import Rows, Runnable
from h5studio.models.running.network import Network


def offer_for(
    model: Source, data: Source, inputs: tuple[str, ...] = (), *, is_meant: bool = False
) -> Offer | None:
    """None for a model or a part, unless it `is_meant` as data. `inputs` are chosen already.

    Where nothing fits an input all is offered, so that running it says what is wrong.
    """
    if not is_meant and (data.info().is_part or is_model(data)):
        return None
    if not (nodes := datasets_of(data)):
        advice = "Choose a file with the model's inputs"
        raise RefusedError("it has no dataset with rows of numbers", file=data.file, advice=advice)
    wanted = known_model(model).graph.inputs or (Input(),)
    largest = max(nodes, key=lambda node: node.count)
    inputs = inputs or tuple((node or largest).path for node in likeliest_inputs(nodes, wanted))
    lists = [[node for node in nodes if fits(node, each)] or nodes for each in wanted]
    first = data.dataset(inputs[0])
    rows = (first.shape or ())[:1]
    others = [x for x in nodes if x.path not in inputs and (x.shape or ())[:1] == rows]
    labels = find_labels(data, first)
    return Offer(
        tuple((each.name, titled(own)) for each, own in zip(wanted, lists, strict=True)),
        titled(others),
        Feed(inputs, labels if any(node.path == labels for node in others) else ""),
    )


@dataclass
class Fed:
    """A model with its data."""

    network: Runnable
    compiled: str
    inputs: list[Rows]
    labels: Rows | None
    notes: tuple[str, ...]

    @classmethod
    def of(cls, model: Source, data: Source, feed: Feed) -> "Fed":
        found = data_of(data, [*feed.inputs, *filter(None, [feed.labels])])
        network, compiled = load_runnable(model)
        inputs, labels = found.rows[: len(feed.inputs)], found.rows[-1] if feed.labels else None
        placed = [replace(rows, is_placed=True) for rows in inputs]
        return cls(network, compiled, placed, labels, (*found.warnings, *found.notes))

    def class_names(self, count: int) -> list[str]:
        """For the outputs from 0 up. A list of just so many names can only be meant for them."""
        rows = self.labels or self.inputs[0]
        names = list(map(str, range(count + 1)))
        if not (path := find_class_names(rows.source, rows.path)):
            return names[:count]
        if self.labels and self.labels.shape[1:] in ((), (1,)):
            names = Labels(rows.source, rows.path).captions(np.arange(count + 1))
        node = rows.source.dataset(path)
        if node.shape != (count,) or not node.type:
            return names[:count]
        if names[count] != str(count):
            problem = "these labels start at 1, and the model's classes at 0"
            raise rows.refusal(problem, "Subtract 1 from them, or choose no labels")
        return texts(rows.source.read(path), node.type, limit=60)

    @cached_property
    def channels_first(self) -> dict[str, bool]:
        """By layer. One without a `data_format` follows what feeds it; "" is for the inputs."""
        steps = self.network.steps if isinstance(self.network, Network) else ()
        stated = {x.name: x.options["data_format"] for x, _ in steps if "data_format" in x.options}
        found = {"": next(iter(stated.values()), "") == "channels_first"}
        for layer, number in steps:
            fed = (found[port.layer] for port in layer.calls[number].inputs if port.layer in found)
            own = stated.get(layer.name)
            found[layer.name] = own == "channels_first" if own else next(fed, found[""])
        return found
