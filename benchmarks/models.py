"""The overview, the health check and the comparison of a 1 GB model."""

import shutil

import h5py
import numpy as np

from benchmarks.harness import GB, main

WIDTH = 2048

LOOP = """
    def summarize(name, item):
        if isinstance(item, h5py.Dataset):
            x = item[()]
            x.min(), x.max(), x.mean(), x.std(), (x == 0).mean(), np.isnan(x).sum()
            np.histogram(x, 128)

    with h5py.File(file) as model:
        model.visititems(summarize)
"""

SURVEY_SETUP = """
    from h5studio.analysis.overview import survey
    from h5studio.core import progress
    from h5studio.formats.detect import open_source
    import h5studio.hdf5.reading.source

    class Listed(Exception):
        pass

    class StopOnceListed(progress.Listener):
        def partial(self, overview):
            assert overview.model.layers and not overview.summaries
            raise Listed
"""

SURVEY = """
    with open_source(file) as source:
        overview = survey(source)
    assert all(overview.stats(weight).count == weight.count for weight in overview.model.weights)
"""

LISTING = """
    try:
        with open_source(file) as source, progress.listening(StopOnceListed()):
            survey(source)
    except Listed:
        pass
"""

EMBEDDING_SETUP = """
    import h5py, numpy as np
    from h5studio.analysis.embeddings import nearest_rows, survey_embedding
    from h5studio.formats.detect import open_source
"""

NEAREST = """
    with open_source(file) as source:
        found = survey_embedding(source, ["/embed.weight"])
        assert nearest_rows(source, found.path, 7, found.projection)[0].number == 7
"""

NEAREST_LOADED = """
    with h5py.File(file) as model:
        table = model["embed.weight"][()]
    np.argsort(table @ table[7] / np.linalg.norm(table, axis=1))
    np.linalg.eigh(np.cov(table[:: -(-len(table) // 3000)].T))
"""


def write_model(file, size):
    """Dense layers in the layout of Keras 2."""
    random = np.random.default_rng(0)
    names = [f"dense_{number}" for number in range(max(2, round(size / (4 * WIDTH * WIDTH))))]
    with h5py.File(file, "w") as model:
        model.attrs["layer_names"] = names
        for name in names:
            layer = model.create_group(name)
            shapes = {f"{name}/kernel:0": (WIDTH, WIDTH), f"{name}/bias:0": (WIDTH,)}
            layer.attrs["weight_names"] = list(shapes)
            for path, shape in shapes.items():
                layer[path] = random.standard_normal(shape, np.float32) * 0.02


def embedding(bench):
    file, random = bench.folder / "embedding.h5", np.random.default_rng(0)
    with h5py.File(file, "w") as model:
        table = model.create_dataset("embed.weight", (int(250_000 * bench.scale), 768), "f4")
        for start in range(0, len(table), 10_000):
            part = np.s_[start : start + 10_000]
            table[part] = random.standard_normal((len(range(len(table))[part]), 768), np.float32)
    setup = f"    file = {str(file)!r}\n{EMBEDDING_SETUP}"
    ours, peer = bench.python(NEAREST, setup=setup), bench.python(NEAREST_LOADED, setup=setup)
    title = "Norms, projection and nearest rows of a 250,000 x 768 embedding"
    bench.at_most(title, ours.seconds, peer.seconds, 2, "h5py + NumPy")
    bench.memory(title, ours.peak_bytes, 200)
    file.unlink()


def run(bench):
    if bench.wants("embedding"):
        embedding(bench)
    file = bench.folder / "model.h5"
    write_model(file, GB * bench.scale)
    named = f"    file = {str(file)!r}\n"
    if bench.wants("overview"):
        loop = bench.python(LOOP, setup=f"{named}    import h5py, numpy as np")
        ours = bench.python(SURVEY, setup=named + SURVEY_SETUP)
        listing = bench.python(LISTING, setup=named + SURVEY_SETUP)
        bench.report(
            "Overview of a 1 GB model: layers listed",
            f"after {listing.seconds:.2g} s of {ours.seconds:.2g} s",
            "before any statistics",
            listing.seconds < ours.seconds,
        )
        bench.faster("Overview of a 1 GB model", ours.seconds, loop.seconds, 5, "h5py + NumPy")
        bench.memory("Overview of a 1 GB model", ours.peak_bytes, 300)
    if bench.wants("layers"):
        ours, listing = bench.h5studio("layers", file), bench.h5studio("ls", file)
        bench.at_most("Layers of a 1 GB model", ours.seconds, listing.seconds, 2, "h5studio ls")
    if bench.wants("check"):
        bench.memory("Health check of a 1 GB model", bench.h5studio("check", file).peak_bytes, 300)
    if bench.wants("diff"):
        copy = shutil.copy(file, bench.folder / "copy.h5")
        ours = bench.h5studio("diff", file, copy)
        bench.memory("Diff of two equal 1 GB files", ours.peak_bytes, 300)
        if shutil.which("h5diff"):
            peer = bench.command("h5diff", file, copy)
            bench.at_most("Diff of two equal 1 GB files", ours.seconds, peer.seconds, 1, "h5diff")
        else:
            bench.report("Diff of two equal 1 GB files", "h5diff is not installed", "", False)


if __name__ == "__main__":
    main(run)
