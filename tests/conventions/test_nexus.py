import h5py
import numpy as np
import pytest
from nexusformat import nexus

import h5studio
from h5studio.analysis.describe import describe
from h5studio.analysis.listing import open_summary
from h5studio.analysis.previews.lines import Stretch, read_line
from h5studio.conventions.decoded import decoded, decoding_of
from h5studio.conventions.table import labelled_axes
from h5studio.core.slicing import Slicing
from h5studio.hdf5.repacking.options import Options
from h5studio.ops import append, extract, repack

SIGNAL = "/entry/peak/counts"


def scan(path, angles, *, rows=5, energies=None, units="degree", seed=0):
    shape = (rows,) if energies is None else (rows, len(energies))
    counts = np.random.default_rng(seed).integers(1, 99, shape)
    entry = nexus.NXentry(title=np.array([b"a scan"]), instrument=nexus.NXinstrument())
    entry["background"] = nexus.NXdata(nexus.NXfield(np.full(rows, 5), name="level"))
    axes = [nexus.NXfield(np.array(angles, float), name="angle", units=units)]
    axes += [] if energies is None else [nexus.NXfield(energies, name="energy")]
    entry["peak"] = nexus.NXdata(nexus.NXfield(counts, name="counts"), axes, errors=counts**0.5)
    root = nexus.NXroot(entry)
    entry["peak"].set_default()
    root.save(path, "w")
    root.close()
    with h5py.File(path, "r+") as file:
        file["entry/instrument/angle"] = file["entry/peak/angle"]
        file["entry/peak/angle"].attrs["target"] = "/entry/instrument/angle"
    return path


def plotted(path):
    """The signal, its errors and its axes, as nexusformat finds them."""
    data = nexus.nxload(path).plottable_data
    return [each.nxdata for each in (data.nxsignal, data.nxerrors, *data.nxaxes)]


@pytest.mark.parametrize(
    ("angles", "x"), [(range(5), range(5)), (range(0, 12, 2), range(1, 11, 2))]
)
def test_it_opens_on_the_default_plot(tmp_path, angles, x):
    file = scan(tmp_path / "a.nxs", angles)
    with h5studio.open(file) as source:
        assert open_summary(source)[0].opens_on == SIGNAL
        trace = read_line(decoded(source), SIGNAL, Stretch(Slicing((5,), (0,), (0,)), range(5)))
    assert trace.ruler.name == "angle (degree)" and trace.ruler.numbers.tolist() == list(x)
    np.testing.assert_array_equal([trace.low, trace.errors], plotted(file)[:2])


@pytest.mark.parametrize(
    "attributes",
    [
        {"z": {"signal": 1, "axes": "y:x"}},
        {"z": {"signal": np.bytes_("1"), "axes": np.bytes_("[y,x]")}},
        {"z": {"signal": 1}, "x": {"axis": 1}, "y": {"axis": "2"}},
        {"z": {"signal": 1}, "x": {"axis": 2}, "y": {"axis": 1}},
        {".": {"signal": "z", "axes": ["x", "y"], "x_indices": 1, "y_indices": [0]}},
        {".": {"signal": np.array([b"z"]), "axes": [".", "x"], "y_indices": 0}},
    ],
)
def test_every_style_of_attributes(tmp_path, attributes):
    with h5py.File(tmp_path / "a.nxs", "w") as file:
        data = file.create_group("run/data")
        file["run"].attrs["NX_class"], data.attrs["NX_class"] = "NXentry", "NXdata"
        data["z"], data["y"], data["x"] = np.ones((3, 7)), np.arange(3), np.arange(8)
        for name, attrs in attributes.items():
            data[name].attrs.update(attrs)
    with h5studio.open(tmp_path / "a.nxs") as source:
        assert open_summary(source)[0].opens_on == "/run/data/z"
        axes = labelled_axes(source, "/run/data/z")
    assert [axis.scales for axis in axes] == [("/run/data/y",), ("/run/data/x",)]


def test_a_malformed_plot_still_opens_with_a_note(tmp_path):
    file = scan(tmp_path / "a.nxs", range(5))
    with h5py.File(file, "r+") as out:
        del out["entry/peak/angle"]
        out.attrs["default"] = "nowhere"
    with h5studio.open(file) as source:
        assert open_summary(source)[0].opens_on == SIGNAL
        assert describe(decoded(source), SIGNAL).shape == (5,)
        assert "angle is missing" in decoding_of(decoded(source), SIGNAL).note


@pytest.mark.parametrize("extra", [0, 1])
def test_joined_scans_stay_in_step(tmp_path, extra):
    files = [
        scan(tmp_path / f"{at}.nxs", range(5 * at, 5 * at + 5 + extra), energies=range(5), seed=at)
        for at in range(3)
    ]
    out = h5studio.merge(files, tmp_path / "all.nxs", concat=True)
    counts, errors, angles, energies = plotted(out)
    np.testing.assert_array_equal(counts, np.vstack([plotted(file)[0] for file in files]))
    np.testing.assert_array_equal(errors, counts**0.5)
    assert (angles.tolist(), energies.tolist()) == ([*range(15 + extra)], [*range(5)])
    with h5py.File(out) as file:
        assert file["entry/title"].size == 1
        assert file["entry/instrument/angle"] == file["entry/peak/angle"]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"angles": range(9, 15)}, "do not continue"),
        ({"units": "rad"}, "units"),
        ({"energies": [1, 3]}, "do not share"),
        ({"energies": None}, "another signal, axes"),
    ],
)
def test_scans_that_do_not_fit_are_refused(tmp_path, options, why):
    first = scan(tmp_path / "a.nxs", range(6), energies=[1, 2])
    other = scan(tmp_path / "b.nxs", **{"angles": range(5, 11), "energies": [1, 2]} | options)
    with pytest.raises(h5studio.RefusedError, match=why):
        h5studio.merge([first, other], tmp_path / "all.nxs", concat=True, on_conflict="first")


def test_an_append_takes_the_axis_and_the_errors_along(tmp_path):
    more, file = scan(tmp_path / "b.nxs", range(5)), tmp_path / "a.nxs"
    repack.run(repack.plan(more, file, Options(growable=True)))
    paths = [SIGNAL, f"{SIGNAL}_errors", "/entry/instrument/angle"]
    with pytest.raises(h5studio.RefusedError, match="out of step"):
        append.plan(file, {path: [f"{more}:{path}"] for path in paths[:2]})
    append.run(append.plan(file, {path: [f"{more}:{path}"] for path in paths}))
    np.testing.assert_array_equal(plotted(file), np.tile(plotted(more), 2))


def test_renaming_and_extracting_keep_the_plot(tmp_path):
    file = scan(tmp_path / "a.nxs", range(3, 8))
    before = plotted(file)
    extract.run(extract.plan(file, [SIGNAL], tmp_path / "b.nxs"))
    np.testing.assert_array_equal(plotted(tmp_path / "b.nxs"), before)
    with h5studio.edit(file) as editor:
        with pytest.raises(h5studio.RefusedError, match="plot needs it"):
            editor.delete("/entry/peak/angle")
        editor.move(SIGNAL, "/entry/peak/photons")
        editor.move("/entry/peak/angle", "/entry/peak/theta")
        editor.move("/entry/peak", "/entry/top")
        editor.move("/entry", "/run")
    np.testing.assert_array_equal(plotted(file), before)


def test_selected_points_keep_their_angles_and_errors(tmp_path):
    file = scan(tmp_path / "a.nxs", range(9), rows=9)
    h5studio.select(file, tmp_path / "b.nxs", where=f"{SIGNAL} > 40")
    before = np.array(plotted(file))
    np.testing.assert_array_equal(plotted(tmp_path / "b.nxs"), before[:, before[0] > 40])
    with pytest.raises(h5studio.RefusedError, match="edges of its bins"):
        h5studio.select(scan(tmp_path / "c.nxs", range(6)), tmp_path / "d.nxs", rows="0:2")


@pytest.mark.parametrize("prefix", ["", "counts_"])
def test_offsets_and_scaling_factors_are_applied_and_kept(tmp_path, prefix):
    files = [scan(tmp_path / f"{at}.nxs", range(5)) for at in range(2)]
    stored, _, _ = plotted(files[0])
    for file, factor in zip(files, (0.5, 4), strict=True):
        with h5py.File(file, "r+") as made:
            fields = {f"{prefix}offset": 3, f"{prefix}scaling_factor": factor, "angle_offset": 10}
            made["entry/peak"].update(fields)
    with h5studio.edit(files[0]) as editor:
        editor.set_values(SIGNAL, 0, 50, decode=True)
    extract.run(extract.plan(files[0], [SIGNAL], tmp_path / "alone.nxs"))
    with h5studio.open(tmp_path / "alone.nxs") as source:
        assert source.read(SIGNAL, decode=True).tolist() == [50, *(stored[1:] + 3) * 0.5]
        assert source.read("/entry/peak/angle", decode=True).tolist() == [10, 11, 12, 13, 14]
    with pytest.raises(h5studio.RefusedError, match="scaling_factor"):
        h5studio.merge(files, tmp_path / "out.nxs", concat=True, on_conflict="first")


def test_unscaled_errors_are_not_drawn_on_a_scaled_signal(tmp_path):
    file = scan(tmp_path / "a.nxs", range(5))
    stored, _, _ = plotted(file)
    with h5py.File(file, "r+") as made:
        made["entry/peak"].update(scaling_factor=2, angle_offset=10, offset=np.arange(3))
    with h5studio.open(file) as source:
        assert source.read(SIGNAL, decode=True).tolist() == (stored * 2).tolist()
        found = decoding_of(decoded(source), SIGNAL)
    assert not found.errors and "its errors have no scaling factor" in found.note
