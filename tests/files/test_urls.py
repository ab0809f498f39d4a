import base64
import pickle
import subprocess
import sys
from pathlib import Path

import fsspec
import h5py
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import h5studio
from h5studio.core.errors import FetchError, NotFoundError, RefusedError
from h5studio.files.urls import locate
from h5studio.ops import export
from tests.formats.model_samples import EXPECTED, KEPT, described, expected
from tests.web_server import Server

VALUES = np.random.default_rng(0).standard_normal((400, 1000), np.float32)


@pytest.fixture
def data(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["plain"] = VALUES
        file.create_dataset("packed", data=VALUES, chunks=(4, 1000), compression="lzf")
        file["late/one"] = 1
    return tmp_path / "data.h5"


@pytest.fixture
def bucket(monkeypatch):
    """A stand-in for the drivers, which would look for credentials on the network."""

    class Bucket(MemoryFileSystem):
        store, pseudo_dirs, cachable = {}, [""], False

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.split("://")[-1])

    for scheme in ("s3", "gs"):
        monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, scheme, Bucket)
    return Bucket()


@pytest.mark.parametrize("name", EXPECTED)
def test_every_format_reads_through_a_url(name, server, bucket):
    server.folder = KEPT
    for file in filter(Path.is_file, KEPT.rglob("*")):
        bucket.pipe(f"b/{file.relative_to(KEPT).as_posix()}", file.read_bytes())
    for url in (f"{server.url}/{name}{'/' * (KEPT / name).is_dir()}", f"s3://b/{name}"):
        with h5studio.open(url) as source:
            assert described(source) == expected(name)
            assert not source.info().warnings


def test_a_hugging_face_folder_is_found_without_a_listing(server, tmp_path):
    from safetensors.numpy import save_file

    save_file({"w": VALUES}, tmp_path / "a b#1.safetensors")
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors.index.json").write_text(
        '{"weight_map": {"w": "/elsewhere/a b#1.safetensors"}}'
    )
    for name in ("", "config.json", "model.safetensors.index.json"):
        with h5studio.open(f"{server.url}/{name}") as source:
            assert np.array_equal(source.read("/w"), VALUES)


@pytest.mark.parametrize(
    "habit", ["", "no ranges", "compresses", "compresses ranges", "short ranges", "drops once"]
)
def test_servers_of_any_habit_give_the_right_values(habit, server, data):
    server.habit = habit
    with h5studio.open(f"{server.url}/data.h5") as source:
        assert np.array_equal(source.read("/packed"), VALUES)
        assert np.array_equal(source.read("/plain"), VALUES)
        assert np.array_equal(source.read("/plain", np.s_[::7, 3]), VALUES[::7, 3])
    assert len(server.requests) < 100


@pytest.mark.parametrize(
    ("habit", "words"),
    [
        ("drops", "dropped"),
        ("fails", "HTTP 503"),
        ("wrong ranges", "other bytes"),
        ("", "timed out"),
    ],
)
def test_a_failing_server_is_not_taken_for_damage(habit, words, server, data, monkeypatch):
    monkeypatch.setattr("h5studio.files.web._PAUSES", (0, 0))
    if not habit:
        monkeypatch.setenv("H5STUDIO_TIMEOUT", "0.3")
    with h5studio.open(f"{server.url}/data.h5") as source:
        server.habit, server.delay = habit, 0 if habit else 1
        for ask in (lambda: list(source.walk()), lambda: source.read("/plain")):
            with pytest.raises(FetchError, match=words):
                ask()
        server.habit, server.delay = "", 0
        assert np.array_equal(source.read("/packed"), VALUES)


def test_a_changed_file_is_refused_until_it_is_opened_again(server, data, bucket):
    bucket.pipe("b/data.h5", data.read_bytes())
    urls = f"{server.url}/data.h5", "gs://b/data.h5"
    sources = [h5studio.open(url) for url in urls]
    with h5py.File(data, "r+") as file:
        file["plain"][...] = 0
    bucket.pipe("b/data.h5", data.read_bytes())
    for url, source in zip(urls, sources, strict=True):
        with source, pytest.raises(FetchError, match="has changed"):
            source.read("/plain")
        with h5studio.open(url) as again:
            assert not again.read("/plain").any()


def test_redirects_keep_the_password_at_home_and_stay_on_the_web(server, data, tmp_path):
    url = server.url.replace("//", "//me:p%40ss@")
    with Server(tmp_path) as other:
        server.redirects = {"/a": f"{other.url}/data.h5", "/b": data.as_uri(), "/c": "/c"}
        with h5studio.open(f"{url}/a?token=t") as source:
            assert np.array_equal(source.read("/plain"), VALUES)
    assert server.requests == [("/a?token=t", f"Basic {base64.b64encode(b'me:p@ss').decode()}")]
    assert set(other.requests) == {("/data.h5", None)}
    for name, words in (("b", "to file://"), ("c", "in a circle")):
        with pytest.raises(FetchError, match=words):
            h5studio.open(f"{url}/{name}")


def test_missing_things_are_named(server, tmp_path, monkeypatch):
    with pytest.raises(NotFoundError, match=r"/none\.h5: .*HTTP 404"):
        h5studio.open(f"{server.url}/none.h5")
    (tmp_path / "empty.h5").touch()
    with pytest.raises(h5studio.ReadError, match="empty file"):
        h5studio.open(f"{server.url}/empty.h5")

    def no_driver(scheme):
        raise ImportError

    monkeypatch.setattr(fsspec, "get_filesystem_class", no_driver)
    with pytest.raises(FetchError, match='Install it with: pip install "s3fs"'):
        h5studio.open("s3://b/a.h5")
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.raises(FetchError, match="self-contained build lacks it"):
        h5studio.open("s3://b/b.h5")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(FetchError, match=r"h5studio\[remote\]"):
        h5studio.open(f"{server.url}/a.h5")


@pytest.mark.parametrize(
    "form",
    ["simplecache::http://u:SECRET@{}/a", "http://{}/a?SECRET::file:///a", "http://u:SECRET/x@{}/"],
)
def test_other_urls_are_refused_without_an_echo(form, server):
    with pytest.raises(RefusedError) as refusal:
        h5studio.open(form.format(server.url.removeprefix("http://")))
    assert "SECRET" not in str(refusal.value)
    assert not server.requests


def test_a_url_carries_its_credentials_and_never_shows_them():
    url = pickle.loads(pickle.dumps(locate("https://u:p@127.0.0.1:1/a%2Fb/m%20n.h5?t=1")))
    assert (str(url), url.name) == ("https://127.0.0.1:1/a%2Fb/m%20n.h5", "m n.h5")
    assert url.with_suffix(".x").address.geturl() == "https://u:p@127.0.0.1:1/a%2Fb/m%20n.x?t=1"
    assert str(url.parent / "../../../x") == "https://127.0.0.1:1/x"
    assert url != locate("https://u:p@127.0.0.1:1/a%2Fb/m%20n.h5?t=2")


def test_neither_kind_of_file_leads_to_the_other(server, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.folder = tmp_path / "served"
    server.folder.mkdir()
    with h5py.File(server.folder / "near.h5", "w") as file:
        file["x"] = [5]
    with h5py.File(server.folder / "links.h5", "w") as file:
        file["near"] = h5py.ExternalLink("near.h5", "/x")
        for name, target in (("absolute", data), ("relative", "data.h5"), ("uri", data.as_uri())):
            file[name] = h5py.ExternalLink(str(target), "/plain")
        file.create_dataset("stored", (4,), "u1", external=[(str(data), 0, 4)])
        layout = h5py.VirtualLayout(VALUES.shape, "f4")
        layout[:] = h5py.VirtualSource(str(data), "plain", VALUES.shape)
        file.create_virtual_dataset("virtual", layout)
        file["web"] = h5py.ExternalLink(f"{server.url}/near.h5", "/x")
    with h5studio.open(server.folder / "links.h5") as source:
        assert source.node("/web").problem
    assert not server.requests
    with h5studio.open(f"{server.url}/links.h5") as source:
        assert source.read("/near") == [5]
        for name in ("/absolute", "/relative", "/uri", "/stored", "/virtual"):
            assert source.node(name).problem
            with pytest.raises(h5studio.ReadError):
                source.read(name)
        assert source.storage("/virtual") != source.storage("/stored")


def test_a_source_that_is_never_closed_does_not_crash_the_exit(server, data):
    script = (
        "import sys, threading, time, h5studio; source = h5studio.open(sys.argv[1]);"
        "threading.Thread(target=lambda: time.sleep(60), daemon=True).start()"
    )
    assert subprocess.run([sys.executable, "-c", script, f"{server.url}/data.h5"]).returncode == 0


def test_nothing_writes_to_a_url(server, data):
    url = f"{server.url}/data.h5"
    for write in (
        lambda: h5studio.edit(url),
        lambda: h5studio.Appender(url, "x"),
        lambda: h5studio.split(url, parts=2),
        lambda: h5studio.merge([data, data], url),
        lambda: h5studio.average([data, data], url),
        lambda: export.plan(data, "/plain", f"{server.url}/a.npy"),
    ):
        with pytest.raises(RefusedError, match="read-only"):
            write()
    assert not server.requests


def test_commands_fetch_little_of_200_mb_and_show_no_credential(server, tmp_path, cli):
    with h5py.File(tmp_path / "large.h5", "w") as file:
        for number in range(20):  # room is taken for all rows, and only one is written
            file.create_dataset(f"g{number}/x", (2500, 1000), "f4")[-1] = VALUES[number]
    assert (tmp_path / "large.h5").stat().st_size > 200e6
    url, out = server.url.replace("//", "//SECRET:SECRET@") + "/large.h5?SECRET", tmp_path / "r.npy"
    listed = cli("ls", url)
    exported = cli("export", url, "/g7/x", "--slice", "2499", "-o", out)
    assert server.served < 5e6
    assert "g19" in listed.stdout
    assert np.array_equal(np.load(out), VALUES[7])
    refused = cli("repack", url, "-o", tmp_path / "copy.h5")
    assert refused.returncode == 2
    assert "read-only" in refused.stderr
    assert not any("SECRET" in done.stdout + done.stderr for done in (listed, exported, refused))
