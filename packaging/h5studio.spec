# PyInstaller's recipe for the self-contained folder. Run it through packaging/build.
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from PyInstaller.utils.hooks import (
    collect_data_files,
    collect_dynamic_libs,
    collect_submodules,
    copy_metadata,
)

from h5studio.desktop.macos import bundle_settings

PROJECT = Path(SPECPATH).parent
ICONS = PROJECT / "resources" / "icons"
# Formats, commands and child-process code are imported by name, so list every module.
MODULES = [
    ".".join(file.relative_to(PROJECT).with_suffix("").parts).removesuffix(".__init__")
    for file in (PROJECT / "h5studio").rglob("*.py")
]
NOT_USED = [
    *("dask", "distributed", "torch", "keras", "tensorflow", "matplotlib", "IPython"),
    *("tkinter", "pytest", "hypothesis", "mypy", "setuptools", "jinja2", "readline"),
    *("_hashlib", "sqlite3", "curses", "pyqtgraph.examples", "pyqtgraph.opengl"),
    *("scipy.stats", "scipy.signal", "scipy.ndimage", "scipy.integrate", "scipy.interpolate"),
    *("scipy.io", "scipy.cluster", "PIL._avif", "PIL._imagingft", "PIL._imagingcms"),
    "requests",
]
# Qt plug-ins for other kinds of device, and the libraries that only they need.
NOT_SHIPPED = (
    *("translations", "egldeviceintegrations", "generic", "tls", "networkinformation"),
    *("libqgtk3", "libqeglfs", "libqlinuxfb", "libqvnc", "libqvkkhr", "libqminimalegl", "libqpdf"),
    *("libQt6EglFS", "libQt6EglFs", "libQt6Quick", "libQt6Qml", "libQt6VirtualKeyboard"),
    *("libqtvirtualkeyboard", "libQt6Pdf", "opengl32sw"),
)
# What Python itself links to, in versions that differ from one Linux to the next.
FOR_PYTHON = ("libffi", "libbz2", "liblzma", "libexpat", "libmpdec")


def not_required():
    """Libraries import others where they find them, and the tests' tools may be installed too."""
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    required = {"h5studio", "pyinstaller"}
    pending = [*project["dependencies"], *project["optional-dependencies"]["remote"]]
    while pending:
        need = Requirement(pending.pop())
        if not need.marker or need.marker.evaluate({"extra": ""}):
            package = metadata.distribution(need.name)
            if package.name not in required:
                required.add(package.name)
                pending += package.requires or ()
    modules = metadata.packages_distributions().items()
    return [module for module, packages in modules if required.isdisjoint(packages)]


def is_shipped(entry):
    name, origin, _ = entry
    if any(part.startswith(NOT_SHIPPED) for part in Path(name).parts) and "h5studio" not in name:
        return False
    # On Linux the system's own libraries must match its display drivers and fonts.
    is_system = sys.platform == "linux" and origin.startswith(("/lib", "/usr/lib"))
    is_python = "python" in origin.lower()
    return not is_system or is_python or Path(name).name.startswith(FOR_PYTHON)


analysis = Analysis(
    [str(PROJECT / "h5studio" / "__main__.py")],
    pathex=[str(PROJECT)],
    # isal's compiled modules import one another, which no analysis can see.
    hiddenimports=[*MODULES, *collect_submodules("isal")],
    excludes=[*NOT_USED, *not_required()],
    binaries=collect_dynamic_libs("hdf5plugin"),
    datas=[
        (str(PROJECT / "resources"), "h5studio/resources"),
        (str(PROJECT / "docs"), "h5studio/docs"),
        *copy_metadata("fast-sugiyama"),  # it reads its version from there
        *collect_data_files("pyqtgraph", includes=["colors/maps/*", "icons/*"]),
    ],
)
archive = PYZ(analysis.pure)


def program(name, *, console):
    icon = {"win32": "h5studio.ico", "darwin": "h5studio.icns"}.get(sys.platform)
    return EXE(
        archive,
        analysis.scripts,
        name=name,
        console=console,
        exclude_binaries=True,
        icon=icon and str(ICONS / icon),
    )


programs = [program("h5studio", console=sys.platform != "darwin")]
if sys.platform == "win32":
    # A Windows program either always or never has a console.
    programs.append(program("H5 Studio", console=False))
shipped = [entry for entry in [*analysis.binaries, *analysis.datas] if is_shipped(entry)]
folder = COLLECT(*programs, shipped, name="h5studio")
# For the third-party notices. Links and namespace packages have no origin.
origins = [Path(origin) for _, origin, _ in [*shipped, *analysis.pure, *analysis.scripts] if origin]
origins = [path for path in origins if path.is_absolute() and not path.is_relative_to(workpath)]
Path(workpath, "origins.txt").write_text("\n".join(map(str, origins)), encoding="utf-8")
if sys.platform == "darwin":
    settings = bundle_settings()
    BUNDLE(
        folder,
        name="H5 Studio.app",
        icon=str(ICONS / "h5studio.icns"),
        bundle_identifier=settings["CFBundleIdentifier"],
        info_plist=settings | {"LSBackgroundOnly": False, "LSMinimumSystemVersion": "13.0"},
    )
