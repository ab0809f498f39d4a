"""Soup, slerp and TIES against their papers, and every format through the direct reading."""

import json
import math
import zipfile

import h5py
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import h5studio
from benchmarks import average_formats as formats
from h5studio.core.errors import ReadError, RefusedError
from h5studio.formats.detect import open_source
from h5studio.ops import average, split
from h5studio.ops.averaging import blend, rules
from tests.ops import folds
from tests.ops import test_average_data as scored
from tests.ops.folds import MLP

pytestmark = pytest.mark.filterwarnings("ignore::h5studio.ResultWarning")
WRITERS = {title: row for title, row in formats.FORMATS.items() if "bfloat16" not in title}


def slerp(a, b, t):
    a, b = a.astype("f8"), b.astype("f8")
    norms = np.linalg.norm(a) * np.linalg.norm(b)
    if not norms or abs(cosine := np.vdot(a, b) / norms) > 0.9995:
        return (1 - t) * a + t * b
    angle = np.arccos(cosine)
    return (np.sin((1 - t) * angle) * a + np.sin(t * angle) * b) / np.sin(angle)


def ties(models, base, percent=20, scale=1):
    """Algorithm 1 of the paper, on models as flat vectors."""
    base = base.astype("f8")
    changes = np.array(models).astype("f8") - base
    limits = np.sort(abs(changes))[:, [-math.ceil(len(base) * percent / 100)]]
    trimmed = np.where(abs(changes) >= limits, changes, 0)
    agrees = np.sign(trimmed) == np.sign(trimmed.sum(0))
    return base + scale * (trimmed * agrees).sum(0) / np.maximum(agrees.sum(0), 1)


def vector(tensors):
    return np.concatenate([np.ravel(values) for values in tensors])


def merged(folder, models, base=None, **options):
    files = [folder / f"{at}.safetensors" for at in range(len(models) + bool(base))]
    for file, tensors in zip(files, [*models, base], strict=False):
        save_file(tensors, file)
    options |= {"base": files.pop()} if base else {}
    out = h5studio.average(files, folder / "out.safetensors", force=True, **options)
    with open_source(out) as source:
        return {name: source.read(f"/{name}") for name in models[0]}


def layers(seed):
    shared, own = np.random.default_rng(99), np.random.default_rng(seed)
    return {
        f"dense_{at}".removesuffix("_0"): tuple(
            shared.standard_normal(shape, "f4") + own.standard_normal(shape, "f4") / 3
            for shape in ((70, 70), (70,))
        )
        for at in range(4)
    }


def saved(folder, write, count):
    for at in range(count):
        (folder / f"f{at}").mkdir()
    return [write(folder / f"f{at}" / "fold", layers(at)) for at in range(count)]


def tensors_of(file):
    with open_source(file) as source:
        found = [x for x in source.walk() if x.is_dataset and "optimizer" not in x.path]
        found.sort(key=lambda x: (x.path.partition("dense_")[2][:1], -len(x.shape)))
        return [source.read(node.path) for node in found]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blend, "_BLOCK_BYTES", 17_000)
    monkeypatch.setattr(blend, "_PIECE_VALUES", 4000)
    monkeypatch.setattr(rules, "_BLOCK_VALUES", 1000)


@pytest.mark.parametrize("title", WRITERS)
def test_every_format(title, tmp_path, small_blocks):
    write, ending = WRITERS[title]
    files = saved(tmp_path, write, 4)
    every = [[x for pair in layers(at).values() for x in pair] for at in range(4)]
    flat = [vector(tensors) for tensors in every]
    with open_source(files[0]) as source:
        assert len(source.placement(list(source.walk())).runs) >= 4

    def result(given, **options):
        out = tmp_path / f"{options['method']}{ending}"
        h5studio.average(given, out, **options)
        assert not zipfile.is_zipfile(out) or not zipfile.ZipFile(out).testzip()
        return vector(tensors_of(out))

    assert np.array_equal(result(files, method="mean"), np.mean(flat, 0, "f8").astype("f4"))
    found = result(files[1:], method="ties", base=files[0])
    assert np.array_equal(found, ties(flat[1:], flat[0]).astype("f4"))
    expected = vector(slerp(a, b, 0.25) for a, b in zip(*every[:2], strict=True))
    found = result(files[:2], method="slerp", weights=[3, 1])
    assert np.array_equal(found, expected.astype("f4"))


@pytest.mark.parametrize("title", [".keras", ".npz", "PyTorch"])
@pytest.mark.parametrize("which", ["first", "second", "base"])
def test_a_flipped_bit_in_any_input_is_refused(title, which, tmp_path, small_blocks):
    write, ending = WRITERS[title]
    files, at = saved(tmp_path, write, 3), ["first", "second", "base"].index(which)
    raw = bytearray(files[at].read_bytes())
    raw[raw.index(layers(at)["dense_2"][0].tobytes()) + 18_000] ^= 1
    files[at].write_bytes(raw)
    options = {"method": "ties", "base": files[2]} if which == "base" else {}
    with pytest.raises(ReadError, match="checksum") as caught:
        h5studio.average(files[:2], tmp_path / f"out{ending}", **options)
    assert f"f{at}" in str(caught.value)
    assert {file.name for file in tmp_path.iterdir()} == {"f0", "f1", "f2"}


@pytest.mark.parametrize("write", [formats.keras, formats.renamed_keras])
def test_folds_that_are_listed_once_keep_their_own_names(write, tmp_path):
    spoiled = layers(1)
    spoiled["dense_1"][0][0, 0] = np.nan
    files = saved(tmp_path, write, 2)
    write(files[1].with_suffix(""), spoiled)
    plan = average.plan(files, tmp_path / "out.keras")
    name = "f1_" * (write is formats.renamed_keras) + "dense_1/kernel"
    assert f"{files[1].relative_to(tmp_path)} holds NaN in {name} " in " ".join(
        plan.report.warnings
    )


def test_slerp_of_parallel_opposite_zero_and_extreme_tensors(tmp_path):
    x, y, zero = np.array([3.0, 0]), np.array([0, 3.0]), np.zeros(2)
    pairs = {
        "right": (x, y, [3 / 2**0.5] * 2),
        "huge": (x * 1e200, y * 1e200, [3e200 / 2**0.5] * 2),
        "tiny": (x * 1e-200, y * 1e-200, [3e-200 / 2**0.5] * 2),
        "same": (x, x, x),
        "parallel": (x, 3 * x, 2 * x),
        "opposite": (x, -x, zero),
        "zero": (zero, y, y / 2),
        "zeros": (zero, zero, zero),
        "empty": (x[:0], y[:0], []),
        "scalar": (np.array(1.0), np.array(2.0), 1.5),
        "nan": (np.array([np.nan, 1]), y, [np.nan, 2]),
        "bn.running_var": (x, y, [1.5, 1.5]),
    }
    first, second, expected = ({k: v[at] for k, v in pairs.items()} for at in range(3))
    for name, values in merged(tmp_path, [first, second], method="slerp").items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-14, err_msg=name)
    end = merged(tmp_path, [first, second], method="slerp", weights=[0, 1])
    assert all(np.array_equal(end[name], second[name]) for name in second)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_sixteen_bits(dtype, tmp_path):
    rng = np.random.default_rng(0)
    start = rng.normal(0, 300, 3000)  # whose squares float16 cannot hold
    base, *models = [(start + rng.normal(0, 60, 3000)).astype(dtype) for _ in range(4)]
    named = [{"w": values} for values in models]
    for found, exact in (
        (merged(tmp_path, named[:2], method="slerp"), slerp(*models[:2], 0.5)),
        (merged(tmp_path, named, {"w": base}, method="ties"), ties(models, base)),
    ):
        assert found["w"].dtype == dtype
        assert (
            abs(found["w"].astype("f8") - exact) <= abs(exact.astype(dtype).astype("f8") - exact)
        ).all()


@pytest.mark.parametrize(("percent", "scale"), [(20, 1), (7, 0.5), (100, 1.5), (0.01, 1)])
def test_ties_at_the_threshold_and_in_the_vote(percent, scale, tmp_path):
    rng = np.random.default_rng(1)
    base, *models = rng.integers(-3, 4, (5, 300)).astype("f4")
    models[0] = base.copy()
    first, *named = [{"a": x[:100], "b": x[100:]} for x in (base, *models)]
    found = merged(tmp_path, named, first, method="ties", density=f"{percent}%", scale=scale)
    assert np.array_equal(vector(found.values()), ties(models, base, percent, scale).astype("f4"))


def test_ties_keeps_exactly_its_share_and_variances_positive(tmp_path):
    base = {"w": np.zeros(100), "bn.running_var": np.ones(2), "mask": np.array([-np.inf] * 100)}
    fold = base | {"w": np.arange(1.0, 101), "bn.running_var": np.full(2, 0.1)}
    found = merged(tmp_path, [fold, fold], base, method="ties", density=0.035, scale=2)
    assert found["w"].tolist() == [0] * 93 + list(range(188, 201, 2))
    assert found["bn.running_var"].tolist() == [0.1, 0.1] and (found["mask"] == -np.inf).all()


def test_ties_names_nan_in_the_base(tmp_path):
    with pytest.warns(h5studio.ResultWarning, match="The base holds NaN in /w"):
        merged(tmp_path, [{"w": np.ones(2)}] * 2, {"w": np.array([0, np.nan])}, method="ties")


@pytest.mark.parametrize("most", [0, 5, 10_000])
def test_the_kth_largest_is_exact(most, monkeypatch):
    monkeypatch.setattr(rules, "_MOST_CANDIDATES", most)
    rng = np.random.default_rng(0)
    close = 1 + rng.integers(0, 50, 300) * 2.0**-52
    values = rng.permutation([*close, *rng.lognormal(0, 30, 300), 0, 0, 5e-324, np.inf])
    for rank in (1, 2, 100, 250, 300, 400, 602, 604):
        found = rules.kth_largest(lambda: iter(np.array_split(values, 7)), rank)
        assert found == np.sort(values)[-rank]


@pytest.mark.parametrize("labels", ["y", "z"])
def test_the_soup_is_the_recipe_of_the_paper(labels, tmp_path):
    good, x = folds.random_weights(scored.LAYERS, 3), scored.X
    given, rng = x @ good[0] + good[1], np.random.default_rng(0)
    good[4:6] = given.mean(0), given.var(0)
    good[-1] -= folds.forward(scored.LAYERS, good, x).mean(0)  # so that every class occurs
    truth = folds.forward(scored.LAYERS, good, x)
    noise = [rng.normal(0, 0.05, w.shape) for w in good[6:]]
    every = [
        [*good[:6], *((w + step * n).astype("f4") for w, n in zip(good[6:], noise, strict=True))]
        for step in (40, -1.7, 1, -20, 2.2, -3, 9)
    ]

    def soup(chosen):
        return [np.mean([every[at][n] for at in chosen], 0, "f8") for n in range(len(good))]

    def merit(chosen):
        outputs = folds.forward(scored.LAYERS, soup(chosen), x)
        hits = outputs.argmax(1) == truth.argmax(1)
        return hits.mean() if labels == "y" else -np.mean((outputs - truth) ** 2)

    first, *others = sorted(range(7), key=lambda at: -merit([at]))
    chosen = [first]
    for at in others:
        chosen += [at] * bool(merit([*chosen, at]) >= merit(chosen))
    assert 1 < len(chosen) < 7
    data = folds.save_plain(tmp_path / "rows.h5", x=x, y=truth.argmax(1), z=truth)
    files = scored.saved(tmp_path, every)
    report, found = scored.averaged(files, data, method="soup", labels=labels)
    np.testing.assert_allclose(vector(found), vector(soup(chosen)), rtol=1e-5, atol=1e-6)
    assert [row[0] for row in report.tables[-1].rows if row[-1] == "yes"] == [
        f"{at}.h5" for at in chosen
    ]
    assert dict(report.facts)["In the soup"].startswith(f"{len(chosen)} of 7 folds")
    report, found = scored.averaged([files[0], files[first]], data, method="soup", labels=labels)
    assert np.array_equal(vector(found), vector(every[first]))
    assert "the soup is the best fold" in str(report.notes)


@pytest.mark.parametrize("is_external", [False, True])
def test_a_soup_of_onnx_models(is_external, tmp_path):
    field, kernel = formats.field, np.arange(10, dtype="f4").reshape(5, 2)

    def described(name, width):
        shape = field(1, field(2, b"rows")) + field(1, field(1, width))
        return field(1, name) + field(2, field(1, field(1, 1) + field(2, shape)))

    files = [tmp_path / f"{error}.onnx" for error in (9, 1, -2)]
    for file in files:
        values = (kernel + int(file.stem)).tobytes()
        stored = field(9, values)
        if is_external:
            file.with_suffix(".data").write_bytes(values)
            place = field(1, b"location") + field(2, f"{file.stem}.data".encode())
            stored = field(13, place) + field(14, 1)
        graph = field(1, field(1, b"x") + field(1, b"w") + field(2, b"y") + field(4, b"MatMul"))
        graph += field(5, field(1, 5) + field(1, 2) + field(2, 1) + field(8, b"w") + stored)
        graph += field(11, described(b"x", 5)) + field(12, described(b"y", 2))
        file.write_bytes(field(1, 8) + field(7, graph) + field(8, field(2, 17)))
    data = folds.save_plain(tmp_path / "rows.h5", x=scored.X, y=scored.X @ kernel)
    out = tmp_path / "new" / "soup.onnx"
    h5studio.average(files, out, method="soup", data=data, inputs="x", labels="y")
    assert np.array_equal(tensors_of(out)[0], kernel - 0.5)
    options = {"data": data, "inputs": "x", "labels": "y", "method": "median"}
    report = average.run(average.plan_as_typed(files, tmp_path / "m.onnx", **options)).report
    errors = np.array([9, 1, 2, 8 / 3, 1, 8 / 3]) * np.abs(scored.X.sum(1)).mean()
    assert [float(row[1]) for row in report.tables[0].rows] == pytest.approx(errors, 1e-4)
    assert not list(tmp_path.rglob(".*"))
    warnings = split.plan(files[0], parts=2).report.warnings
    assert ["do not hold 9.data" in text for text in warnings] == [True] * is_external


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"method": "soup"}, "needs labelled rows"),
        ({"method": "slerp"}, "takes two, not 3"),
        ({"method": "ties"}, "fine-tuned from"),
        ({"base": 0}, "mean has no base"),
        ({"method": "median", "density": 0.5}, "median has no density"),
        ({"method": "ties", "base": 0, "density": 20}, "not a density"),
        ({"method": "ties", "base": 0, "scale": "nan"}, "not a scale"),
        ({"method": "ties", "base": 0, "align": True}, "aligning would undo"),
        ({"method": "ties", "base": 0, "weights": [1, 2, 3]}, "takes no weights"),
        ({"method": "ties", "base": 3}, "has the shape 3, not 2"),
    ],
)
def test_refusals(options, said, tmp_path):
    files = [folds.save_plain(tmp_path / f"{n}.h5", w=np.ones(2 + n // 3)) for n in range(4)]
    options = options | ({"base": files[options["base"]]} if "base" in options else {})
    with pytest.raises(RefusedError, match=said):
        h5studio.average(files[:3], tmp_path / "out.h5", **options)


def test_the_command_and_a_base_that_is_never_replaced(tmp_path, cli):
    base, *files = saved(tmp_path, formats.safetensors, 3)
    words = "average", *files, "--method", "ties", "--base", base, "--density", "0,5"
    before = base.read_bytes()
    assert cli(*words, "-o", base, "--force").returncode and base.read_bytes() == before
    assert not cli(*words, "--scale", "2", "-o", tmp_path / "o.safetensors").returncode
    start, *flat, found = (
        vector(x for _, x in sorted(load_file(file).items()))
        for file in (base, *files, tmp_path / "o.safetensors")
    )
    assert np.array_equal(found, ties(flat, start, 50, 2).astype("f4"))


def test_warnings_use_the_names_of_the_author_and_tell_of_use_ema(tmp_path):
    weights = folds.random_weights(MLP, 0)
    weights[2][0, 0] = np.nan
    config = json.loads(folds.config_text(MLP).replace('"dense_1"', '"hidden"'))
    config["compile_config"] = {"optimizer": {"config": {"use_ema": True}}}
    with zipfile.ZipFile(file := tmp_path / "a.keras", "w") as archive:
        archive.writestr("config.json", json.dumps(config))
        archive.write(folds.save_v3(tmp_path / "w.h5", MLP, weights), "model.weights.h5")
    plan = average.plan_as_typed([file, file], tmp_path / "o.keras", layers="hidden")
    assert "NaN in hidden/kernel (/layers/dense_1/vars/0)" in str(plan.report.warnings)
    assert "a.keras: The optimizer was set to use_ema" in str(plan.report.warnings)
    (copied,) = (table for table in plan.report.tables if table.title.startswith("Copied"))
    assert copied.rows[0][0] == "dense/kernel (/layers/dense/vars/0)"
    plain = folds.save_keras(tmp_path / "b.keras", MLP, weights)
    assert "use_ema" not in str(average.plan([plain, plain], tmp_path / "o.keras").report.warnings)


@pytest.mark.parametrize(("factor", "is_warned"), [(0.9, True), (1, False), (0.01, False)])
def test_use_ema_is_seen_in_a_file_of_weights(tmp_path, factor, is_warned):
    """Once fit() has finished the weights are the averages, and a momentum is far smaller."""
    weights = folds.random_weights(MLP, 0)
    file = folds.save_v3(tmp_path / "a.weights.h5", MLP, weights)
    with h5py.File(file, "a") as h5:
        h5["optimizer/vars/1"][...] = factor * weights[0]
    plan = average.plan([file, file], tmp_path / "o.weights.h5")
    assert ("use_ema" in str(plan.report.warnings)) == is_warned
