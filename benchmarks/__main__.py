"""Every benchmark in one go: `python -m benchmarks`."""

from benchmarks import (
    average,
    convert,
    formats,
    graph,
    models,
    parts,
    ragged,
    saving,
    statistics,
    training,
    window,
)
from benchmarks.harness import main

MODULES = (
    parts,
    average,
    statistics,
    models,
    ragged,
    saving,
    training,
    convert,
    formats,
    window,
    graph,
)

main(*(module.run for module in MODULES))
