"""Registration on macOS, where an application bundle declares its file types."""

import plistlib
import shlex
import sys
from pathlib import Path
from typing import Any

from h5studio import __version__
from h5studio.core.errors import OutputExistsError
from h5studio.desktop.file_types import FILE_TYPES, launch_command
from h5studio.desktop.programs import run_if_present
from h5studio.files.output import Staging, remove_leftovers
from h5studio.files.resources import resource

IDENTIFIER = "io.h5studio.H5Studio"
_LAUNCH_SERVICES = (
    "/System/Library/Frameworks/CoreServices.framework/Frameworks/"
    "LaunchServices.framework/Support/lsregister"
)


def bundle_settings() -> dict[str, Any]:
    """The keys of Info.plist that the built application and the small launcher share."""
    return {
        "CFBundleName": "H5 Studio",
        "CFBundleIdentifier": IDENTIFIER,
        "CFBundleShortVersionString": __version__,
        "CFBundlePackageType": "APPL",
        "NSHighResolutionCapable": True,
        "CFBundleDocumentTypes": [
            {
                "CFBundleTypeName": kind.title,
                "CFBundleTypeExtensions": list(kind.extensions),
                "CFBundleTypeRole": "Editor",
                "LSHandlerRank": "Default" if kind.is_ours else "Alternate",
            }
            for kind in FILE_TYPES
        ],
    }


def _own_bundle() -> Path | None:
    if not getattr(sys, "frozen", False):
        return None
    return next((path for path in Path(sys.executable).parents if path.suffix == ".app"), None)


def _launcher() -> Path:
    return Path.home() / "Applications" / "H5 Studio.app"


def _files() -> dict[Path, bytes]:
    """An installation by pip has no bundle, so it gets one that only starts it."""
    if _own_bundle():
        return {}
    contents = _launcher() / "Contents"
    settings = bundle_settings() | {"CFBundleExecutable": "start", "CFBundleIconFile": "h5studio"}
    return {
        contents / "Info.plist": plistlib.dumps(settings),
        contents / "MacOS/start": f'#!/bin/sh\nexec {shlex.join(launch_command())} "$@"\n'.encode(),
        contents / "Resources/h5studio.icns": resource("icons", "h5studio.icns").read_bytes(),
    }


def survey() -> dict[str, Any]:
    if _files() and _launcher().exists():
        raise OutputExistsError(
            "another copy of H5 Studio is installed here",
            file=_launcher(),
            advice="Use that copy, or remove it first",
        )
    paths = {path for file in _files() for path in (file, *file.parents)}
    return {"missing": sorted(str(path) for path in paths if not path.exists())}


def install() -> None:
    with Staging(force=True) as staging:
        for file, content in _files().items():
            staging.add(file).write_bytes(content)
    for file in _files():
        if file.parent.name == "MacOS":
            file.chmod(0o755)
    run_if_present(_LAUNCH_SERVICES, "-f", _own_bundle() or _launcher())


def remove(before: dict[str, Any]) -> None:
    run_if_present(_LAUNCH_SERVICES, "-u", _own_bundle() or _launcher())
    remove_leftovers([Path(path) for path in before["missing"]])
