import json
import sys
from itertools import combinations
from pathlib import Path

import h5py
import numpy as np
import pytest

from benchmarks.residual import write_residual
from h5studio import RefusedError
from h5studio.analysis.checking import check
from h5studio.analysis.diagrams import marks
from h5studio.analysis.diagrams.drawing import diagram_of
from h5studio.analysis.diagrams.layered import layered
from h5studio.analysis.diagrams.records import TOP, Part, Parts, Wishes
from h5studio.analysis.diff.comparing import compare_series
from h5studio.analysis.overview import survey
from h5studio.formats.detect import open_source
from tests.models.model_files import write_plain

NETWORKS = Path(__file__).resolve().parents[4] / "shared" / "samples" / "networks"
UNFOLDED = Wishes(dict.fromkeys(range(1000), False))


def drawn(file, wishes=UNFOLDED):
    with open_source(file) as source:
        return diagram_of(source, wishes)


def cards(diagram):
    return {box.part: box for box in diagram.boxes if not box.is_frame}


def followed(diagram):
    """The pairs of cards that the eye finds joined, going by the wires' points alone."""
    onward = {}
    for wire in diagram.wires:
        start, end = (tuple(np.round(wire.points[at], 2) + 0.0) for at in (0, -1))
        onward.setdefault(start, []).append(end)
    boxes = cards(diagram).values()
    tops = {tuple(np.round((x.x + x.width / 2, x.y), 2)): x.part for x in boxes}

    def reached(point):
        return {tops[point]} if point in tops else {x for to in onward[point] for x in reached(to)}

    feet = {x.part: tuple(np.round((x.x + x.width / 2, x.y + x.height), 2)) for x in boxes}
    return {(n, x) for n, foot in feet.items() if foot in onward for x in reached(foot)}


def assert_apart(diagram):
    for a, b in combinations(cards(diagram).values(), 2):
        across = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
        assert min(across, min(a.y + a.height, b.y + b.height) - max(a.y, b.y)) <= 1e-6


def test_the_wires_are_those_of_the_configuration(tmp_path):
    file = write_residual(tmp_path / "m.h5", 6, width=2)
    with h5py.File(file) as h5:
        layers = json.loads(h5.attrs["model_config"])["config"]["layers"]
    wanted = {(x[0], y["name"]) for y in layers for call in y["inbound_nodes"] for x in call}
    diagram = drawn(file)
    names = [part.name for part in diagram.parts.all]
    assert {(names[a], names[b]) for a, b in followed(diagram)} == wanted
    assert_apart(diagram)


@pytest.mark.parametrize("seed", range(12))
def test_any_wiring_survives_frames(seed):
    random = np.random.default_rng(seed)
    parts = Parts([Part(str(n)) for n in range(25)], is_wired=True)
    parts.links = sorted(
        {tuple(sorted(map(int, random.choice(24, 2, False) + 1))) for _ in range(30)}
    )
    inner = parts.gather(parts.add(Part("inner")), [8, 9, 10, 11])
    outer = parts.gather(parts.add(Part("outer")), [6, 7, inner, 12, 13])
    parts.gather(TOP, [*range(1, 6), outer, *range(14, 25)])
    diagram = layered(parts, Wishes())
    assert followed(diagram) == set(parts.links)
    assert_apart(diagram)


def test_repeated_blocks_start_folded(tmp_path):
    diagram = drawn(write_residual(tmp_path / "m.h5", 12, width=2), Wishes())
    parts = diagram.parts.all
    assert [parts[x.part].label for x in diagram.boxes if x.is_frame] == ["block1", "block2"]
    (run,) = (parts[n] for n in cards(diagram) if parts[n].members)
    assert (run.label, run.kind) == ("block3 … block12", "10 repeats, 70 layers")
    assert run.parameters == 10 * 2 * (3 * 3 * 4 * 4 + 4 * 4)


@pytest.mark.skipif(not NETWORKS.is_dir(), reason="needs the shared samples")
@pytest.mark.parametrize("name", ["twins.h5", "twins.keras", "twins_by_keras3.h5"])
def test_a_shared_layer_is_drawn_for_each_use_and_counted_once(name):
    expected = json.loads((NETWORKS / "expected.json").read_text())["models"][f"layers/{name}"]
    diagram = drawn(NETWORKS / "layers" / name)
    parts = diagram.parts.all
    assert parts[TOP].parameters == expected["parameters"]
    for shared in ("tower", "project"):
        assert [x.sharing for x in parts if x.name == shared] == ["shared 1/2", "shared 2/2"]
    assert followed(diagram) == set(diagram.parts.links)


def test_a_map_gives_area_by_parameters(tmp_path):
    sizes = {"a": 600, "b": 300, "c": 100}
    file = write_plain(
        tmp_path / "w.h5", {f"{x}/kernel": np.ones((n, 2)) for x, n in sizes.items()}
    )
    diagram = drawn(file, Wishes(room=(2000, 1000)))
    assert not diagram.parts.is_wired
    areas = {diagram.parts.all[n].label: x.width * x.height for n, x in cards(diagram).items()}
    assert areas == pytest.approx({name: size * 2000 for name, size in sizes.items()}, rel=0.02)
    assert_apart(diagram)


def test_marks_agree_with_numpy(tmp_path):
    file, other = (write_residual(tmp_path / name, 2, width=4) for name in ("a.h5", "b.h5"))
    with h5py.File(file, "r+") as h5:
        h5["model_weights/block2_conv_a/block2_conv_a/kernel:0"][..., :3] = 0
        h5["model_weights/block2_conv_b/block2_conv_b/kernel:0"][0, 0, 0, 0] = np.nan
        logits = h5["model_weights/logits/logits"]
        logits["bias:0"][:] += 0.5
        norm = np.hypot(*(np.linalg.norm(values[()]) for values in logits.values()))
    with open_source(file) as source, open_source(other) as second:
        parts = dict(enumerate(diagram_of(source, UNFOLDED).parts.all))
        summaries, findings = survey(source).summaries, check(source).findings
        (comparison,) = compare_series(source, second, weights_only=True)

    def texts(shading):
        return {parts[number].name: mark.text for number, mark in shading.marks.items()}

    norms = texts(marks.by_norm(parts, summaries))
    assert (norms["logits"], norms["block2_conv_b"]) == (f"{norm:.3g}", "not finite")
    dead = texts(marks.by_dead_units(parts, findings))
    assert (dead["block2_conv_a"], dead["logits"]) == ("3 dead", "0 dead")
    health = texts(marks.by_health(parts, findings))
    assert [health[f"block2_{x}"] for x in ("conv_a", "conv_b")] == ["Dead units", "NaN"]
    change = texts(marks.by_change(parts, summaries, comparison))
    assert (change["logits"], change["block1_skip"]) == (f"{50 * 10**0.5 / norm:.3g}%", "0%")


def test_a_layout_library_that_does_not_load_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fast_sugiyama", None)
    with pytest.raises(RefusedError, match=r"cannot be drawn.*Install fast-sugiyama"):
        drawn(write_residual(tmp_path / "m.h5", 2, width=2))
