"""The fields beside a signal or an axis that turn its stored numbers into physical ones."""

from typing import Any

from h5studio.conventions.decoding import Elementwise, MalformedError
from h5studio.conventions.nexus.plots import Plot
from h5studio.core import paths
from h5studio.core.records import Family, Node
from h5studio.core.source import Source

UNCORRECTED = {"offset": 0.0, "scaling_factor": 1.0}


def correcting_fields(source: Source, plot: Plot, path: str) -> dict[str, str]:
    """Their paths, by role. Older files name the signal's by the role alone."""
    members, found = {node.path for node, _ in plot.members}, {}
    for role in UNCORRECTED if path in members else ():
        older = [paths.join(plot.group, role)] * (path == plot.signal.path)
        # Such plain names may as well be those of other data.
        older = [place for place in older if source.has(place) and source.node(place).count == 1]
        for place in (*older, f"{path}_{role}"):
            if place not in members and source.has(place):
                found[role] = place
    return found


def correction(source: Source, plot: Plot | None, path: str) -> dict[str, float]:
    found = dict(UNCORRECTED)
    for role, place in correcting_fields(source, plot, path).items() if plot else ():
        node = source.node(place)
        if node.count != 1 or not is_real(node):
            raise MalformedError(f"{place} is not one number", advice="Correct it")
        found[role] = float(source.read(place).item())
    return found


def is_real(node: Node) -> bool:
    return node.type is not None and node.type.family in (Family.FLOAT, Family.INTEGER)


class Corrected(Elementwise):
    def __init__(self, source: Source, node: Node, offset: float, scaling_factor: float) -> None:
        from h5studio.core.numpy_types import named_type

        super().__init__(source, node, f"Decoded: (stored + {offset:g}) × {scaling_factor:g}.")
        self.type, self._offset, self._factor = named_type("float64"), offset, scaling_factor

    def decode(self, stored: Any) -> Any:
        import numpy as np

        return np.asarray((np.asarray(stored, float) + self._offset) * self._factor)

    def encode(self, values: Any) -> Any:
        import numpy as np

        with np.errstate(all="ignore"):
            exact = np.asarray(values / self._factor - self._offset)
            if np.dtype(self.stored.dtype).kind != "f":
                exact = np.rint(exact)
            stored = np.asarray(exact).astype(self.stored.dtype)
        if not np.allclose(stored, exact, 1e-3, 0, equal_nan=True):
            return super().encode(values)
        return stored
