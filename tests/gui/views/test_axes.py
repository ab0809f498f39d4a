"""Axes go by the file's names, dates and directions."""

import h5py
import numpy as np
import pytest

from h5studio.gui.plots import ticks
from h5studio.gui.plots.colours import SEQUENTIAL, SHADES, colour_table
from tests.gui.driving import settle, text_of
from tests.gui.views.pointing import point_at


def write(path, latitudes):
    with h5py.File(path, "w") as file:
        file.attrs["Conventions"] = "CF-1.8"
        file["t"] = np.broadcast_to(np.array(latitudes, "f4")[:, None] + 100, (120, 3, 4))
        scales = (
            ("time", np.arange(120), "days since 2020-01-01"),
            ("lat", latitudes, "degrees_north"),
            ("lon", range(4), "degrees_east"),
        )
        for axis, (name, values, units) in enumerate(scales):
            file[name] = values
            file[name].attrs["units"] = units
            file[name].make_scale(name)
            file["t"].dims[axis].attach_scale(file[name])
    return path


@pytest.mark.parametrize("latitudes", [[-60, 0, 60], [60, 0, -60]])
def test_north_is_up(look, workspace, tmp_path, latitudes):
    view = look("/t", "Heatmap", write(tmp_path / "a.nc", latitudes))
    settle(workspace)
    assert "2020-01-01" in text_of(view.selector)
    north, south = (point_at(view.heatmap, 1.4, latitudes.index(at) + 0.3) for at in (60, -60))
    assert north.y() < south.y() and view.readout.text().startswith("(-60, 1)")
    colour = view.heatmap.canvas.viewport().grab().toImage().pixelColor(north)
    assert colour.rgb() == colour_table(SEQUENTIAL)[SHADES - 1]


def test_time_is_ticked_with_dates(look, workspace, tmp_path):
    view = look("/t", "Line", write(tmp_path / "a.nc", [1, 2, 3]))
    settle(workspace)
    ((_, places),) = view.plot.x_axis.tickValues(0, 119, 600)
    assert places == [0, 31, 60, 91]
    assert view.plot.x_axis.tickStrings(places) == [f"2020-0{month}" for month in (1, 2, 3, 4)]


def test_zooming_in_on_dates_gives_hours():
    dates = [f"2020-01-{1 + hour // 24:02}T{hour % 24:02}:00:00" for hour in range(0, 96, 6)]
    ticker = ticks.dated(range(16), dates)
    assert ticker(0, 15, 9)[1] == (4, "2020-01-02")
    assert ticker(5, 7, 9)[0] == (5, "2020-01-02 06:00")
    assert ticker(5.2, 5.4, 9) == []


def test_an_axis_is_named_after_its_scale(look, tmp_path):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["x"], file["energy"] = np.ones((3, 5, 6)), [1.5, 2.5, 3.5]
        file["x"].dims[0].attach_scale(file["energy"])
    assert look("/x", "Heatmap", tmp_path / "s.h5").selector.rows[0].name.text() == "energy"
