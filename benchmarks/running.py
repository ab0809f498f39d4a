"""Running ResNet50, beside the Keras of `H5STUDIO_KERAS_PYTHON`."""

import os
import subprocess

import numpy as np

from benchmarks.harness import MB, main

KERAS = """
import sys, time, keras, numpy as np
model, rows = keras.applications.ResNet50(weights=None), np.load(sys.argv[2])
model.save(sys.argv[1])
model.predict(rows, verbose=0)
began = time.perf_counter()
model.predict(rows, verbose=0)
print(time.perf_counter() - began)
"""

SETUP = """
    from h5studio.analysis.scoring import data_of, load_network
    from h5studio.formats.detect import open_source
    from h5studio.models.running.batches import outputs_of

    network, _ = load_network(open_source({model!r}))
    source = open_source({data!r})
    rows = data_of(source, ["/" + source.names("/")[0]]).rows
"""
WATCHING = """
    from h5studio.analysis.activations.all_rows import run_all
    from h5studio.analysis.activations.records import Feed
"""


def run(bench):
    if not bench.wants("predict"):
        return
    if not (python := os.environ.get("H5STUDIO_KERAS_PYTHON")):
        bench.report("Running ResNet50", "H5STUDIO_KERAS_PYTHON is not set", "", False)
        return
    count = max(8, round(64 * bench.scale))
    model, few, many = (str(bench.folder / x) for x in ("resnet.keras", "few.npy", "many.npy"))
    rows = np.random.default_rng(0).random((4 * count, 224, 224, 3), np.float32)
    np.save(few, rows[:count])
    np.save(many, rows)
    peer = float(subprocess.check_output([python, "-c", KERAS, model, few]).split()[-1])
    small, large = (
        bench.python(
            "for _ in outputs_of(network, rows): pass", setup=SETUP.format(model=model, data=data)
        )
        for data in (few, many)
    )
    bench.faster(f"ResNet50 on {count} rows", large.seconds / 4, peer, 0.5, "Keras")
    watched = bench.python(
        "run_all(open_source(network.file), source, Feed((rows[0].path,)))",
        setup=SETUP.format(model=model, data=many) + WATCHING,
    )
    title = f"ResNet50 on {4 * count} rows, loaded and watched for silent units"
    bench.faster(title, watched.seconds, large.seconds, 0.5, "the outputs alone")
    bench.report(
        "ResNet50: memory with four times the rows",
        f"{large.peak_bytes / MB:.0f} MB, from {small.peak_bytes / MB:.0f} MB",
        "at most 5% more",
        large.peak_bytes <= 1.05 * small.peak_bytes,
    )


if __name__ == "__main__":
    main(run)
