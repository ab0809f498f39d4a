import numpy as np
import pytest

from tests import random_files


@pytest.mark.parametrize("seed", random_files.seeds(5))
def test_h5py_reads_what_the_model_says(tmp_path, seed):
    rng = np.random.default_rng(seed)
    columns = random_files.random_columns(rng)
    model = random_files.write(tmp_path / "a.h5", columns, rng, spare=seed % 3, links=True)
    random_files.assert_holds(tmp_path / "a.h5", model)
