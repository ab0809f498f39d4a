"""Noticing that a file has changed."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from h5studio.core.errors import NotFoundError, ReadError, StrPath, reason
from h5studio.files.urls import Url


@dataclass(frozen=True, slots=True)
class Stamp:
    """The state of an input, for noticing that it changed."""

    file: Path
    size: int
    modified_ns: int
    inode: int
    version: str = ""  # what a server says in place of those two

    @classmethod
    def of(cls, file: StrPath) -> Self:
        if isinstance(file, Url):
            origin = file.remote().origin
            return cls(file, origin.size, 0, 0, origin.version)
        try:
            state = os.stat(file)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            raise NotFoundError("no such file", file=file, advice="Check the path") from None
        except OSError as error:
            raise ReadError(reason(error), file=file, advice="Check its permissions") from None
        return cls(Path(file).absolute(), state.st_size, state.st_mtime_ns, state.st_ino)

    def matches(self, state: os.stat_result) -> bool:
        now = state.st_size, state.st_mtime_ns, state.st_ino
        return now == (self.size, self.modified_ns, self.inode)

    def is_current(self) -> bool:
        if isinstance(self.file, Url):
            from h5studio.files import fetching

            fetching.look_again(self.file)
            return self.file.is_file() and Stamp.of(self.file) == self
        try:
            return self.matches(os.stat(self.file))
        except OSError:
            return False

    def verify(self) -> None:
        if not self.is_current():
            raise ReadError(
                "the file changed while it was being used, so nothing was written",
                file=self.file,
                advice="Wait until the program that writes it has finished, then try again",
            )
