"""Every benchmark in one go: `python -m benchmarks`."""

from benchmarks import (
    average,
    average_formats,
    convert,
    decoding,
    formats,
    frames,
    graph,
    models,
    parts,
    ragged,
    remote,
    running,
    runs,
    saving,
    selecting,
    sorting,
    statistics,
    training,
    window,
)
from benchmarks.harness import main

MODULES = (
    parts,
    average,
    average_formats,
    statistics,
    sorting,
    models,
    ragged,
    saving,
    training,
    convert,
    decoding,
    formats,
    frames,
    window,
    graph,
    runs,
    running,
    remote,
    selecting,
)

main(*(module.run for module in MODULES))
