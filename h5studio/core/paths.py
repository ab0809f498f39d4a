"""Paths of objects inside a file. `.` and `..` are ordinary names here."""

ROOT = "/"


def parts(path: str) -> list[str]:
    return [name for name in path.split("/") if name]


def normalize(path: str) -> str:
    if path.startswith(ROOT) and not path.endswith("/") and "//" not in path:
        return path
    return ROOT + "/".join(parts(path))


def join(parent: str, child: str) -> str:
    return f"{parent.rstrip('/')}/{child}"


def parent(path: str) -> str:
    return path.rpartition("/")[0] or ROOT


def name(path: str) -> str:
    return path.rpartition("/")[2]


def is_within(path: str, ancestor: str) -> bool:
    """Whether `path` is `ancestor` or lies below it."""
    return path == ancestor or path.startswith(ancestor.rstrip("/") + "/")


def lineage(path: str) -> list[str]:
    """A path and all those above it, upwards, without the root."""
    found = []
    while path != ROOT:
        found.append(path)
        path = parent(path)
    return found
