import json
import shutil
import zipfile

import pytest

from h5studio.core.errors import ReadError
from h5studio.formats.detect import open_source
from tests.formats.model_samples import KEPT, described, expected, flip

NAME = "mlp/shared_fold0.keras"


def members():
    with zipfile.ZipFile(KEPT / NAME) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(file, contents, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, raw in contents.items():
            archive.writestr(name, raw)
    return file


@pytest.mark.parametrize("form", ["stored", "deflated", "folder", "zipped folder"])
def test_every_packing_reads_alike_and_unpacks_nothing(form, tmp_path):
    model, contents = tmp_path / "m.keras", members()
    if form == "folder":
        shutil.unpack_archive(KEPT / NAME, model, "zip")
    elif form == "zipped folder":
        inner = {f"m/{name}": raw for name, raw in contents.items()}
        zipped(model, inner | {"__MACOSX/m/._model.weights.h5": b"x"}, zipfile.ZIP_DEFLATED)
    else:
        zipped(model, contents, zipfile.ZIP_DEFLATED if form == "deflated" else zipfile.ZIP_STORED)
    with open_source(model) as source:
        assert described(source) == expected(NAME)
        assert source.attrs()["model_config"] == contents["config.json"]
        assert json.loads(source.attrs()["metadata"])["keras_version"] == "3.16.0"
        assert source.info().format == "keras"
    with open_source(model) as source, source.originals()[0].open() as weights:
        assert weights["layers/dense/vars/0"].shape == (13, 32)
    assert list(tmp_path.iterdir()) == [model]


def test_it_says_what_is_lacking(tmp_path):
    contents = members()
    weights = contents.pop("model.weights.h5")
    with pytest.raises(ReadError, match=r"model\.weights\.h5 is missing"):
        open_source(zipped(tmp_path / "a.keras", contents))
    with pytest.raises(ReadError, match="pickled"):
        open_source(zipped(tmp_path / "b.keras", contents | {"model.weights.npz": b""}))
    with open_source(zipped(tmp_path / "c.keras", {"model.weights.h5": weights})) as source:
        assert "no config.json" in source.info().notes[0]
    with pytest.raises(ReadError, match="another method"):
        open_source(zipped(tmp_path / "d.keras", members(), zipfile.ZIP_BZIP2))


def test_damage_is_reported(tmp_path):
    model = zipped(tmp_path / "m.keras", members())
    with open_source(model) as source:
        kernel = source.read("/layers/dense/vars/0").tobytes()
    flip(model, model.read_bytes().index(kernel))
    with open_source(model) as source:
        assert "checksum" in source.info().warnings[0]
    model.write_bytes(model.read_bytes()[:20_000])
    with pytest.raises(ReadError, match="cut short"):
        open_source(model)
