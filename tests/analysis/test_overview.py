import h5py
import numpy as np
import pytest

from h5studio.analysis.overview import survey
from h5studio.core import progress
from h5studio.formats.detect import open_source
from tests.models.model_files import mlp, write_legacy, write_plain


def summary_of(file):
    with open_source(file) as source:
        overview = survey(source)
    return overview.stats(overview.model.weights[0])


def test_the_layers_come_before_any_value_is_read(tmp_path):
    events = []

    class Recorder(progress.Listener):
        def partial(self, value):
            events.append(value)

        def advance(self, amount):
            events.extend([amount] * bool(amount))

    file = write_legacy(tmp_path / "m.h5", mlp())
    with open_source(file) as source, progress.listening(Recorder()):
        overview = survey(source)
    assert (len(events[0].model.layers), events[0].summaries) == (4, {})
    assert sum(event for event in events if isinstance(event, int)) == 4 * overview.model.parameters
    assert len(overview.summaries) == 8


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1"])
@pytest.mark.parametrize("shape", [(40, 30), (2100, 1022)])
def test_the_figures_are_exact_and_the_histogram_has_the_right_shape(tmp_path, dtype, shape):
    random = np.random.default_rng(0)
    values = (random.normal(3, 9, shape) + 20 * (np.arange(shape[1]) % 2)).astype(dtype)
    values[::7] = 0
    values[5, 5] = 0 if dtype == "i1" else np.nan
    found = summary_of(write_plain(tmp_path / "m.h5", {"kernel": values}))
    finite = values[np.isfinite(values)].astype("f8")
    assert (found.min, found.max, found.zeros) == (finite.min(), finite.max(), (finite == 0).sum())
    assert (found.mean, found.std) == pytest.approx((finite.mean(), finite.std()), rel=1e-7)
    assert found.nan == values.size - finite.size
    exact = np.histogram(finite, found.edges)[0]
    counts = np.array(found.counts)
    assert found.is_sampled == (values.size > 10**6)
    assert np.abs(counts / counts.sum() - exact / exact.sum()).max() <= 0.005 * found.is_sampled


def test_unwritten_values_count_without_being_read(tmp_path):
    with h5py.File(tmp_path / "m.h5", "w") as out:
        out.create_dataset("kernel", (10**6, 10**6), "f4", chunks=(8, 8))[0, 0] = 4
    found = summary_of(tmp_path / "m.h5")
    assert (found.zeros, found.max, found.mean) == (10**12 - 1, 4, 4e-12)
