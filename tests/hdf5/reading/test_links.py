import io
import os

import h5py
import psutil
import pytest

from h5studio.core.errors import NotFoundError, RefusedError
from h5studio.core.records import Kind, Link, Reference
from h5studio.files.location import FileSpan
from h5studio.hdf5.reading.links import MAX_OPEN_FILES
from h5studio.hdf5.reading.source import Hdf5Source
from tests.formats.contract import check_contract
from tests.systems import needs_fifos


def test_cycles_end_and_broken_links_are_marked(made):
    def fill(file):
        file["a/b/data"] = [1, 2, 3]
        file["a/b/up"] = file["a"]
        file["a/near"] = h5py.SoftLink("./b/data")
        file["ping"], file["pong"] = h5py.SoftLink("/pong"), h5py.SoftLink("/ping")
        file["dangling"] = h5py.SoftLink("/nowhere")

    source = made(fill)
    check_contract(source)
    nodes = {node.path: node for node in source.walk()}
    assert len(nodes) == 8 and nodes["/a/b/up"].same_as == "/a"
    assert nodes["/a/near"].link == Link("soft", "./b/data", leads_to=Kind.DATASET)
    assert "circle" in nodes["/ping"].problem and "/nowhere" in nodes["/dangling"].problem
    assert not any(node.is_damaged for node in nodes.values())
    assert source.read("/a/b/up/b/up/near").tolist() == [1, 2, 3]


@pytest.mark.parametrize("path", ["/.", "/a/.", "/a\0", "/a/d/x", "/\ud800", "/b/c"])
def test_paths_that_name_nothing(made, path):
    with pytest.raises(NotFoundError):
        made(lambda file: file.create_dataset("a/d", data=1)).node(path)


def test_names_that_are_not_utf8_survive(made):
    def fill(file):
        file[b"caf\xe9"] = 1
        file[".."] = 2
        file.attrs[b"\xff"] = 3

    source = made(fill)
    assert {node.name: source.read(node.path) for node in source.walk()} == {
        "caf\udce9": 1,
        "..": 2,
    }
    assert source.attrs() == {"\udcff": 3}


@pytest.mark.parametrize("count", [3, 40])
def test_creation_order_is_kept_where_it_is_tracked(made, count):
    names = [f"n{number}" for number in reversed(range(count))]

    def fill(file):
        for group in (file, file.create_group("plain", track_order=False)):
            for name in names:
                group[name] = group.attrs[name] = 0

    source = made(fill, track_order=True)
    assert source.ordered_names("/") == ["plain", *names] and list(source.attrs("/")) == names
    assert source.names("/", 2) == ["plain", names[0]]
    assert source.ordered_names("/plain") == list(source.attrs("/plain")) == names[::-1]


def test_nesting_beyond_the_recursion_limit(made):
    def fill(group):
        for _ in range(1500):
            group["z"] = h5py.SoftLink("/")
            group = group.create_group("d")
        group["leaf"] = 7

    source = made(fill)
    assert source.read("/d" * 1500 + "/leaf") == 7
    assert sum(1 for _ in source.walk()) == 3001


def open_files(folder):
    return {file.path for file in psutil.Process().open_files() if str(folder) in file.path}


def test_external_files_open_on_demand_and_close_again(made, tmp_path):
    for number in range(40):
        with h5py.File(tmp_path / f"{number}.h5", "w") as other:
            other["g/d"] = number
            other["g"].attrs["ref"] = other["g/d"].ref

    def fill(file):
        for number in range(40):
            file[f"e{number}"] = h5py.ExternalLink(f"{number}.h5", "/g")
        file["through"] = h5py.SoftLink("/e1/d")
        file["moved"] = h5py.ExternalLink("/on/another/machine/2.h5", "/g/d")

    source = made(fill)
    assert source.node("/e0", follow=False).link == Link("external", "/g", "0.h5")
    assert source.node("/through", follow=False).link.leads_to is None
    assert len(open_files(tmp_path)) == 1
    assert [source.read(f"/e{number}/d") for number in range(40)] == list(range(40))
    assert len(open_files(tmp_path)) < 2 * MAX_OPEN_FILES
    assert (source.read("/through"), source.read("/moved")) == (1, 2)
    assert source.attrs("/e3") == {"ref": Reference(None, "3.h5:/g/d")}
    source.close()
    assert not open_files(tmp_path)
    with pytest.raises(RefusedError, match="closed"):
        source.node("/")


@needs_fifos
def test_an_external_link_to_a_pipe_or_an_impostor_is_broken(made, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "page.h5").write_text("<!DOCTYPE html>")
    links = {"a": h5py.ExternalLink("pipe", "/"), "b": h5py.ExternalLink("page.h5", "/")}
    source = made(lambda file: file.update(links))
    assert "pipe is missing" in source.node("/a").problem
    assert "web page" in source.node("/b").problem


def test_an_external_link_from_a_stream_leads_into_the_other_file(made, tmp_path):
    made(lambda file: file.update(d="other"), "other.h5").close()
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        file.update(d="own", link=h5py.ExternalLink("other.h5", "/d"))
    (tmp_path / "archive.zip").write_bytes(b"head" + stream.getvalue())
    member = FileSpan(tmp_path / "archive.zip").part(4, len(stream.getvalue()))
    with Hdf5Source(tmp_path / "archive.zip", member) as source:
        assert (source.read("/d"), source.read("/link")) == (b"own", b"other")


def test_a_large_group_in_the_oldest_format_is_counted_exactly(made):
    def fill(file):
        file["d"], group = 1, file.create_group("g")
        group.attrs["moves the table out of the first block"] = "x"
        for number in range(12_000):
            group.id.links.create_hard(b"%d" % number, file.id, b"d")
        del group["17"]
        group["soft"] = group["other"] = h5py.SoftLink("/d")

    source = made(fill, userblock_size=512)
    assert source.node("/g").children == len(source.names("/g")) == 12_001
    assert list(source._opened.member_counts.values()) == [12_001]
    assert len(source.names("/g", 200)) == 200
