"""Build the self-contained folder, and from it this system's installer."""

import argparse
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from notices import write_notices

from h5studio import __version__
from h5studio.desktop.libraries import debian_packages
from h5studio.desktop.xdg import shared_files

HERE = Path(__file__).resolve().parent
LARGEST_BYTES = 300 * 10**6
# What Qt and Python's ssl link to, beyond those that a start-up check looks for.
OTHER_DEBIAN_PACKAGES = (
    *("libstdc++6", "libfreetype6", "libgssapi-krb5-2", "libzstd1", "libbrotli1"),
    *("libssl3", "ca-certificates"),
)


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True)


def size_of(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def freeze(dist: Path) -> Path:
    options = ["--noconfirm", "--log-level=WARN", "--distpath", dist, "--workpath", dist / "work"]
    run(sys.executable, "-m", "PyInstaller", *options, HERE / "h5studio.spec")
    origins = (dist / "work/h5studio/origins.txt").read_text(encoding="utf-8").splitlines()
    shutil.rmtree(dist / "work")
    folder = dist / "h5studio"
    if sys.platform == "linux":
        # Only these: they carry 190 MB of debugging data, and strip breaks repaired wheels.
        folders = (
            "lib-dynload",
            "cftime",
            "charset_normalizer",
            "isal",
            "ml_dtypes",
            "scipy/optimize/_highspy",
            "scipy/sparse",
            "xxhash",
            "yaml",
        )
        patterns = ("libh5*.so", "libpython3*", *(f"{name}/*.so" for name in folders))
        found = [path for pattern in patterns for path in folder.rglob(pattern)]
        run("strip", "--strip-unneeded", *(path for path in found if not path.is_symlink()))
    write_notices(map(Path, origins), folder / "licences")
    size = size_of(folder)
    print(f"{folder}: {size / 10**6:.0f} MB")
    if size > LARGEST_BYTES:
        sys.exit(f"That is over the limit of {LARGEST_BYTES // 10**6} MB.")
    return folder


def make_deb(folder: Path) -> Path:
    root = folder.with_name("deb")
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(folder, root / "opt/h5studio", symlinks=True)
    metainfo = "io.h5studio.H5Studio.metainfo.xml"
    for place, content in {
        **shared_files(),
        f"metainfo/{metainfo}": (HERE / "linux" / metainfo).read_bytes(),
        "doc/h5studio/copyright": (folder / "licences/README.txt").read_bytes(),
    }.items():
        (root / "usr/share" / place).parent.mkdir(parents=True, exist_ok=True)
        (root / "usr/share" / place).write_bytes(content)
    for place in ("usr/bin", "DEBIAN"):
        (root / place).mkdir()
    (root / "usr/bin/h5studio").symlink_to("../../opt/h5studio/h5studio")
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    libc = f"libc6 (>= {platform.libc_ver()[1]})"
    control = (HERE / "linux/control").read_text(encoding="utf-8")
    control = control.format(
        version=__version__,
        architecture=architecture,
        kilobytes=size_of(root) // 1024,
        depends=", ".join([libc, *OTHER_DEBIAN_PACKAGES, *debian_packages()]),
    )
    (root / "DEBIAN/control").write_text(control, encoding="utf-8")
    package = folder.with_name(f"h5studio_{__version__}_{architecture}.deb")
    run("dpkg-deb", "--root-owner-group", "-Zxz", "-z1", "--build", root, package)
    shutil.rmtree(root)
    return package


def make_windows_installer(folder: Path) -> Path:
    installer = folder.with_name(f"h5studio-{__version__}-setup.exe")
    defines = {"VERSION": __version__, "FOLDER": folder, "OUTPUT": installer}
    options = [f"-D{name}={value}" for name, value in defines.items()]
    run("makensis", "-V2", "-WX", *options, HERE / "windows/h5studio.nsi")
    return installer


def make_disk_image(folder: Path) -> Path:
    contents = folder.with_name("image")
    shutil.rmtree(contents, ignore_errors=True)
    run("ditto", folder.with_name("H5 Studio.app"), contents / "H5 Studio.app")
    shutil.copytree(folder / "licences", contents / "Licences")
    shutil.copyfile(HERE / "macos/Read me.txt", contents / "Read me.txt")
    (contents / "Applications").symlink_to("/Applications")
    image = folder.with_name(f"h5studio-{__version__}.dmg")
    run("hdiutil", "create", "-ov", "-volname", "H5 Studio", "-srcfolder", contents, image)
    shutil.rmtree(contents)
    return image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dist", type=Path, default=HERE.parent / "dist", help="where to build")
    folder = freeze(parser.parse_args().dist.resolve())
    if sys.platform == "linux" and not shutil.which("dpkg-deb"):
        print("There is no dpkg-deb here, so no .deb was made. The folder runs as it is.")
        return
    makers = {"win32": make_windows_installer, "darwin": make_disk_image}
    print(makers.get(sys.platform, make_deb)(folder))


if __name__ == "__main__":
    main()
