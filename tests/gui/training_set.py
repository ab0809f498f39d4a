"""A small training set with labels, class names and badly chunked embeddings."""

import h5py
import numpy as np


def write_training_set(tmp_path):
    file, label = tmp_path / "train.h5", np.arange(90) // 40
    with h5py.File(file, "w") as out:
        images = np.broadcast_to(np.arange(90, dtype="u1")[:, None, None] + 100, (90, 6, 6))
        out.create_dataset("images", data=images, maxshape=(None, 6, 6), chunks=(10, 6, 6))
        out.create_dataset("label", data=label, maxshape=(None,))
        out["class_names"] = ["cat", "<b>dog</b>", "emu"]
        shape, chunks = (13, 32, 512, 768), (13, 8, 512, 768)
        limits = (13, None, 512, 768)
        out.create_dataset(
            "g/embeds", shape, "f2", maxshape=limits, chunks=chunks, compression="lzf"
        )
    return file
