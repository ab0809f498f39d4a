"""Third-party notices, made from the list of the files that went into a bundle."""

import csv
import os
import platform
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
LICENCE_NAME = re.compile(r"licen[cs]e|copying|copyright|notice|authors|^sboms$", re.IGNORECASE)
CODE = (".py", ".pyc", ".pyi", ".so", ".pyd", ".dll", ".dylib")
LIBRARY = re.compile(r"(.+?)(-[0-9a-f]{8,})*(\.[0-9]+)*\.(so(\.\w+)*|dll|dylib)")
# For packages that name their licence and do not include it.
STANDARD_TEXTS = {"Apache": "Apache-2.0.txt", "LGPL": "LGPL-3.0.txt"}


def write_notices(origins: Iterable[Path], folder: Path) -> None:
    """Ends the build if a file's terms cannot be found."""
    shutil.copytree(PROJECT / "packaging/licences", folder)
    owners = {}
    for distribution in metadata.distributions():
        name, site = distribution.name, os.path.realpath(str(distribution.locate_file("")))
        for row in csv.reader((distribution.read_text("RECORD") or "").splitlines()):
            owners[os.path.normpath(os.path.join(site, row[0]))] = name
    packaged, others = defaultdict(list), []
    for origin in map(Path, map(os.path.realpath, origins)):
        if owner := owners.get(str(origin)):
            packaged[owner].append(origin)
        elif not origin.is_relative_to(PROJECT) or origin.is_relative_to(sys.prefix):
            others.append(origin)
    packaged.pop("h5studio", None)
    lines = _python_and_system(others, folder)
    for name in sorted(packaged, key=str.lower):
        lines += _package(metadata.distribution(name), packaged[name], folder)
    with (folder / "README.txt").open("a", encoding="utf-8") as index:
        index.write("\n".join(["", *lines, ""]))


def _copy(text: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(text, target)


def _libraries(files: Iterable[Path]) -> list[str]:
    """Shared libraries, as against Python's extension modules."""
    plain = (file.name for file in files if not re.search(r"\.(cpython-|abi3)", file.name))
    names = sorted({match[1] for name in plain if (match := LIBRARY.fullmatch(name))})
    return [f"    with {', '.join(names)}"] if names else []


def _package(package: metadata.Distribution, bundled: list[Path], folder: Path) -> list[str]:
    fields = package.metadata
    classes = [each for each in fields.get_all("Classifier", ()) if each.startswith("License")]
    named = [fields.get("License-Expression"), *classes[:1], fields.get("License"), "see its text"]
    terms = next(filter(None, named)).splitlines()[0].rpartition(":: ")[2]
    place = ""
    for file in package.files or ():
        is_text = file.suffix not in CODE and ".." not in file.parts
        if is_text and any(map(LICENCE_NAME.search, file.parts)):
            place = package.name
            _copy(Path(str(file.locate())), folder.joinpath(place, *file.parts[1:] or file.parts))
    if not place and len(text := fields.get("License", "")) > 500:
        (folder / (place := f"{package.name}.txt")).write_text(text, encoding="utf-8")
    place = place or next((text for key, text in STANDARD_TEXTS.items() if key in terms), "")
    if not place:
        sys.exit(f"{package.name} is bundled, but comes with no text of its licence ({terms}).")
    return [f"{package.name} {package.version}: {terms} ({place})", *_libraries(bundled)]


def _python_and_system(files: list[Path], folder: Path) -> list[str]:
    base = Path(sys.base_prefix).resolve()
    texts = [*base.glob("LICENSE*"), *base.glob(f"lib/python3.{sys.version_info[1]}/LICENSE*")]
    if not texts:
        sys.exit(f"Python's licence is not under {base}.")
    _copy(texts[0], folder / "Python.txt")
    lines, own = [], []
    for file in files:
        if _libraries([file]) and (package := _debian_package(file)):
            _copy(Path("/usr/share/doc", package, "copyright"), folder / f"{package}.txt")
            lines.append(f"{package}: see its text ({package}.txt)")
        elif file.is_relative_to(base):
            own.append(file)
        elif sys.platform != "win32":  # there, the rest is Microsoft's redistributable runtime
            sys.exit(f"{file} is bundled, but belongs to no package whose licence is known.")
    python = f"Python {platform.python_version()}: PSF-2.0 (Python.txt)"
    return [python, *_libraries(own), *sorted(set(lines))]


def _debian_package(file: Path) -> str:
    if not shutil.which("dpkg-query"):
        return ""
    # /lib and /usr/lib are one folder, and dpkg knows a file under only one of them.
    pattern = "*" + str(file).removeprefix("/usr")
    found = subprocess.run(["dpkg-query", "--search", pattern], capture_output=True, text=True)
    return found.stdout.partition(":")[0]
