"""Expected failures. Each names the file, the object in it and the next step."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from h5studio.core.text import printable

StrPath = str | os.PathLike[str]
SHARING_VIOLATION, LOCK_VIOLATION = 32, 33
CLOSE_IT = "Close it there, then try again"


class Error(Exception):
    """Base of every expected failure."""

    def __init__(
        self, problem: str, *, file: StrPath | None = None, path: str = "", advice: str = ""
    ) -> None:
        super().__init__(problem)
        self.problem = problem
        self.file = None if file is None else os.fspath(file)
        self.path = path
        self.advice = advice

    def __str__(self) -> str:
        where = [printable(place, limit=400) for place in (self.file, self.path) if place]
        return ": ".join([*where, self.explanation])

    @property
    def explanation(self) -> str:
        """The problem and the next step, for places that already show the file and object."""
        sentences = [part.rstrip() for part in (self.problem, self.advice) if part]
        ended = [part if part[-1:] in ".?!" else part + "." for part in sentences]
        separator = "\n" if "\n" in self.problem else " "
        return printable(separator.join(ended), keep_lines=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return Exception.__new__, (type(self), *self.args), {**self.__dict__, "args": self.args}


class ReadError(Error):
    """A file or an object in it is damaged, incomplete or of a kind that cannot be read."""


class NotFoundError(ReadError):
    """There is no such file, object or attribute."""


class CrashError(ReadError):
    """The process that read a file crashed or hung, which damaged files can cause."""


class StoppedError(CrashError):
    """The working process was ended for a reason that says nothing about the file."""


class FetchError(Error):
    """A server or the network failed. It is no `ReadError`, as it says nothing about the file."""


class NotAllowedError(FetchError):
    """The window has yet to ask whether this much may be fetched."""


class UnreportedError(Error):
    """The output is complete and in place, but the process that wrote it did not live to say so."""


class RefusedError(Error):
    """What was asked for is impossible, ambiguous or would lose something."""


class WriteError(Error):
    """An output could not be written. Nothing half-written is left."""


class OutputExistsError(WriteError):
    """The output exists, and replacing it was not asked for."""


class UnexpectedError(Error):
    """A fault in H5 Studio itself. `details` is the report to pass on."""

    details: str = ""


class ResultWarning(UserWarning):
    """The result may be wrong or useless."""


@contextmanager
def blamed_on(file: StrPath, path: str = "") -> Iterator[None]:
    """Name the file and the object in an error that does not say what it is about."""
    try:
        yield
    except Error as error:
        if error.file is None:
            error.file, error.path = os.fspath(file), error.path or path
        raise


def how_to_install(requirement: str) -> str:
    command = f'pip install "{requirement}"'
    if getattr(sys, "frozen", False):
        return f"This self-contained build lacks it. Install H5 Studio with pip, then: {command}"
    return f"Install it with: {command}"


def is_in_use(error: BaseException) -> bool:
    """Windows says so in its own code, which Python files under "Permission denied"."""
    return getattr(error, "winerror", None) in (SHARING_VIOLATION, LOCK_VIOLATION)


def reason(error: BaseException) -> str:
    """The cause given by a library or the system, short enough for a message."""
    if is_in_use(error):
        return "another program is using it"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    text = str(error.args[0]) if len(error.args) == 1 else str(error)
    return printable(text or type(error).__name__, limit=300)
