"""What a checkpoint's object graph says of each variable: its name, and whose it is.

A variable is stored under the shortest path that leads to it, so its key tells neither.
"""

import re
from collections.abc import Iterator

from h5studio.core.attribute_names import AVERAGE, MODEL, OPTIMIZER, STATE_OF, VARIABLE_NAME
from h5studio.formats.protobuf import Message, Payload, repeated

_TRAINED = "_trainable_variables"
_STEPS = {"iter", "_iterations", "iterations"}
_RATES = {"learning_rate", "_learning_rate", "_current_learning_rate", _TRAINED, "_variables"}
_AVERAGE = re.compile(r"([^/]+/)?average/.+|.+[_/]average(:0)?")


def variable_facts(graph: Payload) -> Iterator[tuple[str, dict[str, str]]]:
    """Each variable's key, and its attributes."""
    nodes = list(repeated(graph, 1))
    of_model = _of_model(nodes)
    for number, node in enumerate(nodes):
        for item in node.messages(2):
            key, name = item.text(3), item.text(2)
            facts = {VARIABLE_NAME: name} if name else {}
            if number not in of_model:
                facts[STATE_OF] = AVERAGE if _AVERAGE.fullmatch(name) else OPTIMIZER
            elif "optimizer" in key:
                facts[STATE_OF] = MODEL
            yield key, facts


def _of_model(nodes: list[Message]) -> set[int]:
    """All that can be reached without an optimizer, and all that an optimizer trains."""
    children = [{edge.text(2): edge.integer(1) for edge in node.messages(1)} for node in nodes]
    optimizers = {
        number
        for number, own in enumerate(children)
        if number and (3 in nodes[number].values or (_STEPS & own.keys() and _RATES & own.keys()))
    }
    pending = [0, *(children[at][_TRAINED] for at in optimizers if _TRAINED in children[at])]
    found: set[int] = set()
    while pending:
        number = pending.pop()
        if 0 <= number < len(nodes) and number not in found and number not in optimizers:
            found.add(number)
            pending += children[number].values()
    return found
