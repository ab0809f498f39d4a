"""An ONNX model, run by onnxruntime. No library of custom operators is ever registered."""

import importlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from h5studio.core import progress
from h5studio.core.errors import NotFoundError, RefusedError, how_to_install, reason
from h5studio.core.source import Source
from h5studio.core.text import listed
from h5studio.models.records import Input
from h5studio.models.running.invocation import Array

# onnxruntime does not say how large the activations get. This is about right for image models.
_ACTIVATIONS_PER_INPUT = 16
_TYPES = {"float": "float32", "double": "float64"}
_QUIET = 4


class OnnxNetwork:
    def __init__(self, source: Source, output: str = "") -> None:
        self.file: Path = source.file
        try:
            runtime = importlib.import_module("onnxruntime")
        except ImportError:
            advice = how_to_install("h5studio[onnx]")
            raise RefusedError(
                "running ONNX needs onnxruntime", file=self.file, advice=advice
            ) from None
        for node in source.walk():
            if node.problem:  # such as values that are said to lie outside the model's folder
                raise RefusedError(node.problem, file=self.file, path=node.path)
        options = runtime.SessionOptions()
        options.log_severity_level = _QUIET
        with self._explained("onnxruntime cannot load this model"):
            self._session = runtime.InferenceSession(
                str(self.file), options, ["CPUExecutionProvider"], read_config_from_model=False
            )
        self.inputs = tuple(map(_input, self._session.get_inputs()))
        names = [x.name for x in self._session.get_outputs() if x.type.startswith("tensor(")]
        if not names or (output and output not in names):
            raise NotFoundError(
                f"ONNX gives only its outputs, and has no tensor {output!r} among them",
                file=self.file,
                advice=f"Choose from {listed(names)}" if names else "Export it with such outputs",
            )
        self.output_names = [output] if output else names

    def measured(self, inputs: Sequence[Array]) -> tuple[list[Array], int]:
        """A model that was exported for a fixed number of rows gets that many at a time."""
        count = len(inputs[0])
        size = (self.inputs[0].shape or (None,))[0] or count
        pieces = []
        for start in range(0, count, size):
            rows = np.arange(start, start + size)
            with self._explained("onnxruntime cannot run this model on these rows"):
                feed = {
                    item.name: x.take(rows, 0, mode="clip").astype(item.dtype, copy=False)
                    for item, x in zip(self.inputs, inputs, strict=True)
                }
                outputs = self._session.run(self.output_names, feed)
            for name, y in zip(self.output_names, outputs, strict=True):
                if y.shape[:1] != (size,) or y.dtype.kind not in "biuf":
                    problem = f"output {name!r} does not hold numbers for each row"
                    raise RefusedError(problem, file=self.file, advice="Choose another output")
            pieces.append([y[: count - start] for y in outputs])
            progress.advance(0)
        joined = [np.concatenate(own) for own in zip(*pieces, strict=True)]
        given = sum(x.nbytes for x in inputs)
        return joined, _ACTIVATIONS_PER_INPUT * given + sum(y.nbytes for y in joined)

    @contextmanager
    def _explained(self, problem: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # onnxruntime's errors share no other base
            advice = "Check that it has only standard operators, and that the data fits it"
            raise RefusedError(
                f"{problem}: {reason(error)}", file=self.file, advice=advice
            ) from None


def _input(item: Any) -> Input:
    element = item.type.removeprefix("tensor(").removesuffix(")")
    shape = tuple(size if isinstance(size, int) else None for size in item.shape)
    return Input(item.name, shape or None, _TYPES.get(element, element))
