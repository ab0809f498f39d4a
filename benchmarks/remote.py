"""The bytes that a server on the loopback address sends for a look into a file of 200 MB."""

import h5py
import numpy as np

from benchmarks.harness import ENVIRONMENT, MB, main
from tests.web_server import Server

_LAYOUTS = {"contiguous": {}, "in gzip chunks": {"chunks": (16, 1000), "compression": 1}}


def run(bench):
    if not bench.wants("remote"):
        return
    ENVIRONMENT["no_proxy"] = "*"
    rows = max(16, int(2500 * bench.scale))
    values = np.random.default_rng(0).standard_normal((rows, 1000), np.float32)
    file, row = bench.folder / "remote.h5", bench.folder / "row.npy"
    for layout, options in _LAYOUTS.items():
        with h5py.File(file, "w") as h5:
            for number in range(22):
                h5.create_dataset(f"group{number}/x", data=values, **options)
        with Server(bench.folder) as server:
            url, size = f"{server.url}/{file.name}", file.stat().st_size / MB
            one_row = ("export", url, "/group7/x", "--slice", rows // 2, "-o", row, "--force")
            for title, command in (("ls", ("ls", url)), ("export of one row", one_row)):
                server.served = 0
                bench.h5studio(*command, repeat=1)
                work, fetched = f"{title}, URL of {size:.0f} MB, {layout}", server.served / MB
                bench.report(work, f"{fetched:.2f} MB fetched", "under 5 MB", fetched < 5)
            ours, local = (bench.h5studio("stats", each).seconds for each in (url, file))
            bench.note(f"stats of that URL, {layout}", f"{ours / local:.2f}x the local file")
    file.unlink()


if __name__ == "__main__":
    main(run)
