"""Every benchmark in one go: `python -m benchmarks`."""

from benchmarks import (
    average,
    convert,
    formats,
    models,
    parts,
    ragged,
    saving,
    statistics,
    training,
    window,
)
from benchmarks.harness import main

MODULES = (parts, average, statistics, models, ragged, saving, training, convert, formats, window)

main(*(module.run for module in MODULES))
