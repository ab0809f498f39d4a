import contextlib
import copy
import os
import plistlib
import shutil
import subprocess
import sys

import pytest

from h5studio import Error
from h5studio.desktop import libraries, registration, windows
from h5studio.desktop.file_types import FILE_TYPES
from h5studio.formats.table import FORMATS
from tests.samples import PROJECT
from tests.systems import not_on_windows

linux_desktop = not_on_windows("needs a desktop of Linux")
THEIR_CHOICES = (
    "# mine\n[Default Applications]\napplication/x-hdf=hdfview.desktop\ntext/plain=ed.desktop;\n"
    "\n[Added Associations]\napplication/x-hdf=hdfview.desktop;"
)


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def write_choices(home, text):
    (home / ".config").mkdir(exist_ok=True)
    (home / ".config/mimeapps.list").write_text(text)


@linux_desktop
@pytest.mark.parametrize("choices", [None, THEIR_CHOICES])
def test_unregister_undoes_exactly_what_register_did(home, cli, choices):
    if choices:
        write_choices(home, choices)
    before = contents(home)
    for _ in range(2):
        assert cli("register").returncode == 0
    assert (home / ".local/share/applications/h5studio.desktop").exists()
    assert (home / ".config/mimeapps.list").read_text().count("x-hdf5=h5studio.desktop;") == 1
    assert cli("unregister").returncode == 0
    assert contents(home) == before
    assert "nothing was changed" in cli("unregister").stdout


@linux_desktop
def test_choices_made_in_between_are_kept(home):
    write_choices(home, THEIR_CHOICES)
    registration.register()
    choices = home / ".config/mimeapps.list"
    choices.write_text(choices.read_text().replace("ed.desktop", "vi.desktop"))
    registration.unregister()
    assert choices.read_text().strip() == THEIR_CHOICES.replace("ed.desktop", "vi.desktop")


@pytest.mark.skipif(not shutil.which("desktop-file-validate"), reason="needs desktop-file-utils")
def test_the_launcher_is_valid_wherever_python_lives(home, monkeypatch):
    monkeypatch.setattr(sys, "executable", '/opt/my "100%" $env/python')
    registration.register()
    entry = home / ".local/share/applications/h5studio.desktop"
    assert subprocess.run(["desktop-file-validate", entry]).returncode == 0
    assert r'Exec="/opt/my \\"100%%\\" \\$env/python" -P -m h5studio %F' in entry.read_text()


@linux_desktop
def test_a_version_1_record_still_unregisters(home):
    text = (PROJECT / "tests/frozen/registration-1.json").read_text()
    registration.register()
    record = home / ".local/state/h5studio/registration.json"
    record.write_text(text.replace("/home/user", str(home)))
    registration.unregister()
    assert contents(home) == {}


@linux_desktop
def test_a_damaged_record_is_named(home):
    registration.register()
    (home / ".local/state/h5studio/registration.json").write_text("{")
    with pytest.raises(Error, match=r"registration\.json.*Delete it"):
        registration.unregister()


def test_every_format_is_offered_and_only_ours_are_taken():
    offered = [f".{end}" for kind in FILE_TYPES for end in kind.extensions]
    endings = {ending for row in FORMATS for ending in row.endings}
    assert sorted(offered) == sorted(endings - {".json", ".bin", ".index", ".pth.tar"} | {".mat"})
    taken = {end for kind in FILE_TYPES if kind.is_ours for end in kind.extensions}
    assert taken == {"h5", "hdf5", "keras", "safetensors"}


@linux_desktop
@pytest.mark.skipif(
    not all(map(shutil.which, ("gio", "update-mime-database", "update-desktop-database"))),
    reason="needs gio and the desktop's database tools",
)
def test_the_desktop_gives_us_hdf5_and_not_hdf4(home):
    def gio(*words):
        return subprocess.check_output(["gio", *words], text=True, env=os.environ | {"LANG": "C"})

    def programs_for(name, head):
        (home / name).write_bytes(head + bytes(100))
        kind = gio("info", "-a", "standard::content-type", home / name).split()[-1]
        return gio("mime", kind).splitlines()

    (applications := home / ".local/share/applications").mkdir(parents=True)
    (applications / "netron.desktop").write_text(
        "[Desktop Entry]\nType=Application\nName=N\nExec=true %f\nMimeType=application/x-onnx;\n"
    )
    write_choices(home, "[Default Applications]\napplication/x-onnx=netron.desktop\n")
    registration.register()
    assert programs_for("a.h5", b"\x89HDF\r\n\x1a\n")[0].endswith(": h5studio.desktop")
    for name in ("a.hdf", "a.h4", "a.hdf4"):
        assert "h5studio" not in str(programs_for(name, b"\x0e\x03\x13\x01"))
    default, *offered = programs_for("a.onnx", b"\x08")
    assert default.endswith(": netron.desktop") and "\th5studio.desktop" in offered


@linux_desktop
def test_registering_again_gives_up_what_the_first_release_claimed(home):
    registration.register()
    record = (PROJECT / "tests/frozen/registration-1.json").read_text()
    (home / ".local/state/h5studio/registration.json").write_text(
        record.replace("/home/user", str(home))
    )
    write_choices(home, "[Default Applications]\napplication/x-hdf=h5studio.desktop;\n")
    registration.register()
    assert "x-hdf=" not in (home / ".config/mimeapps.list").read_text()
    registration.unregister()
    assert contents(home) == {}


class Registry:
    """Stands in for winreg, which exists only on Windows."""

    HKEY_CURRENT_USER, REG_SZ = "HKCU", 1

    def __init__(self):
        self.keys = {}

    def CreateKey(self, root, key):
        for up in range(key.count("\\") + 1):
            self.keys.setdefault(key.rsplit("\\", up)[0], {})
        return contextlib.nullcontext(key)

    def OpenKey(self, root, key):
        if key not in self.keys:
            raise FileNotFoundError(key)
        return contextlib.nullcontext(key)

    def QueryValueEx(self, key, name):
        if name not in self.keys[key]:
            raise FileNotFoundError(name)
        return self.keys[key][name], self.REG_SZ

    def QueryInfoKey(self, key):
        return sum(other.rpartition("\\")[0] == key for other in self.keys), len(self.keys[key]), 0

    def SetValueEx(self, key, name, _, kind, text):
        self.keys[key][name] = text

    def DeleteValue(self, key, name):
        del self.keys[key][name]

    def DeleteKey(self, root, key):
        assert self.QueryInfoKey(key)[0] == 0
        del self.keys[key]


def test_windows_keys_are_set_and_given_back(home, monkeypatch):
    registry, classes = Registry(), "Software\\Classes\\"
    with registry.CreateKey(None, classes + ".h5") as key:
        registry.SetValueEx(key, "", 0, 1, "HDFView")
    before = copy.deepcopy(registry.keys)
    monkeypatch.setitem(sys.modules, "winreg", registry)
    monkeypatch.setattr(registration, "_system", lambda: windows)
    registration.register()
    assert (
        registry.keys[classes + ".h5"] == registry.keys[classes + ".keras"] == {"": "H5Studio.File"}
    )
    assert registry.keys[classes + ".nc"] == {}
    assert registry.keys[classes + ".nc\\OpenWithProgids"] == {"H5Studio.File": ""}
    assert registry.keys[classes + "H5Studio.File\\shell\\open\\command"][""].endswith(
        'studio "%1"'
    )
    registry.keys[classes + ".keras"][""] = "Netron"
    registration.unregister()
    assert registry.keys == before | {classes + ".keras": {"": "Netron"}}


@not_on_windows("runs a shell script")
def test_macos_gets_a_bundle_that_starts_the_program(home, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    registration.register()
    bundle = home / "Applications/H5 Studio.app/Contents"
    settings = plistlib.loads((bundle / "Info.plist").read_bytes())
    ranks = {
        end: kind["LSHandlerRank"]
        for kind in settings["CFBundleDocumentTypes"]
        for end in kind["CFBundleTypeExtensions"]
    }
    assert (ranks["h5"], ranks["nc"]) == ("Default", "Alternate")
    start = bundle / "MacOS" / settings["CFBundleExecutable"]
    assert subprocess.check_output([start, "--version"]).startswith(b"h5studio ")
    registration.unregister()
    assert contents(home) == {}


@pytest.mark.parametrize(
    ("installer", "ending"),
    [
        ("apt-get", "apt-get install -y libegl1 libxcb-cursor0"),
        ("dnf", 'dnf install -y "libEGL.so.1()(64bit)" "libxcb-cursor.so.0()(64bit)"'),
        ("pacman", "libglvnd xcb-util-cursor"),
    ],
)
def test_missing_libraries_come_with_the_exact_command(installer, ending):
    command = libraries.install_command(["libEGL.so.1", "libxcb-cursor.so.0"], installer)
    assert command.endswith(ending)
