import runpy
import sys
from pathlib import Path

import click
import h5py
import pytest

from tests.samples import PROJECT
from tests.systems import not_on_windows

write_notices = runpy.run_path(str(PROJECT / "packaging/notices.py"))["write_notices"]


def test_the_notices_name_what_is_bundled_and_nothing_else(tmp_path):
    libraries = Path(h5py.__file__).parent.parent.glob("h5py.libs/*")
    origins = [Path(click.__file__), Path(h5py.__file__), *libraries, PROJECT / "README.md"]
    write_notices(origins, folder := tmp_path / "licences")
    lines = (folder / "README.txt").read_text().split("\n\n")[-1].splitlines()
    assert [line.split()[0] for line in lines if line[0] != " "] == ["Python", "click", "h5py"]
    assert ("libhdf5" in lines[-1]) == (sys.platform == "linux")
    assert list(folder.glob("h5py/**/hdf5*")) and list(folder.glob("click/**/LICENSE*"))


@not_on_windows("there, a file of no package is taken for Microsoft's runtime")
def test_a_file_of_unknown_terms_ends_the_build(tmp_path):
    with pytest.raises(SystemExit, match=r"libstray\.so is bundled"):
        write_notices([tmp_path / "libstray.so"], tmp_path / "licences")
