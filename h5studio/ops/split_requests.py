"""Splits as people type them: `train=0:900`, `train=0.9`, `train=90%`, or a name for a file."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from h5studio.core.errors import RefusedError
from h5studio.core.text import counted, words_of

_EXAMPLE = "Write a range such as train=0:900, or a share such as train=0.9 or train=90%"
_NUMBER = r"-?(?:[0-9]{1,3}(?:[,_' ][0-9]{3}){1,6}|[0-9]{1,19})"
_RANGE = re.compile(rf"\[?\s*({_NUMBER})?\s*:\s*({_NUMBER})?\s*\]?")
_SHARE = re.compile(r"([0-9]{1,9}[.,]?[0-9]{0,18}|[.,][0-9]{1,18})\s*(%|/\s*[1-9][0-9]{0,9})?")
_USUAL_NAMES = ("train", "training", "valid", "validation", "val", "dev", "test", "testing", "eval")


class HasSplitsError(RefusedError):
    """The file has splits, and replacing them was not asked for."""


class FilesDisagreeError(RefusedError):
    """The files to be joined differ in something other than their rows."""


@dataclass(frozen=True, slots=True)
class Request:
    """With neither bounds nor a share, it names the rows of one of the joined files."""

    name: str
    bounds: tuple[int | None, int | None] | None = None
    share: Fraction | None = None

    @property
    def is_for_a_file(self) -> bool:
        return self.bounds is None and self.share is None


def parse_request(text: str) -> Request:
    name, sign, rows = (part.strip() for part in text.partition("="))
    if not name or not name.isprintable():
        raise RefusedError(f'the split "{text}" has no usable name', advice=_EXAMPLE)
    if not sign:
        return Request(name)
    rows = unicodedata.normalize("NFKC", rows).replace("−", "-")
    if match := _RANGE.fullmatch(rows):
        start, stop = (int(re.sub("[,_' ]", "", each)) if each else None for each in match.groups())
        return Request(name, (start, stop))
    if match := _SHARE.fullmatch(rows):
        divisor = 100 if match[2] == "%" else int(match[2][1:]) if match[2] else 1
        share = Fraction(match[1].replace(",", ".")) / divisor
        if 0 < share <= 1:
            return Request(name, share=share)
    raise RefusedError(f'"{text}" gives neither a range nor a share up to 100%', advice=_EXAMPLE)


def name_from_file(file: Path) -> str:
    """`mnist_train.h5` holds the split `train`."""
    usual = [name for name in _USUAL_NAMES if name in words_of(file.stem)]
    return usual[0] if len(usual) == 1 else file.stem


def resolve(requests: Sequence[Request], lengths: Sequence[int]) -> dict[str, range]:
    """The rows of each split, in files of these lengths taken end to end.

    A share starts where the split before it ended. Files in a row may share a name.
    """
    count = sum(lengths)
    if any(request.is_for_a_file for request in requests):
        return _by_file(requests, lengths)
    found: dict[str, range] = {}
    end = Fraction(0)
    for request in requests:
        if request.name in found:
            raise RefusedError(f'the split "{request.name}" is given twice', advice="Rename one")
        if request.bounds:
            start, stop = (
                default if bound is None else bound + count * (bound < 0)
                for bound, default in zip(request.bounds, (0, count), strict=True)
            )
            end = Fraction(stop)
        else:
            start, end = round(end), end + (request.share or 0) * count
            stop = round(end)
        if start < 0 or max(start, stop) > count:
            raise RefusedError(
                f'the split "{request.name}" would take the rows {start}:{stop}, '
                f"and there are {counted(count, 'row')}",
                advice="Keep ranges within the rows, and shares within 100% together",
            )
        found[request.name] = range(start, stop)
    return _require_rows(found)


def _by_file(requests: Sequence[Request], lengths: Sequence[int]) -> dict[str, range]:
    if len(requests) != len(lengths) or not all(request.is_for_a_file for request in requests):
        bare = next(request.name for request in requests if request.is_for_a_file)
        raise RefusedError(
            f'the split "{bare}" has no rows given',
            advice=_EXAMPLE + ". Or, when joining files, give just one name for each file",
        )
    found: dict[str, range] = {}
    start = 0
    for request, length in zip(requests, lengths, strict=True):
        before = found.get(request.name, range(start, start))
        if before.stop != start:
            raise RefusedError(
                f'the files of the split "{request.name}" are not next to each other',
                advice="Change the order of the files",
            )
        start += length
        found[request.name] = range(before.start, start)
    return _require_rows(found)


def _require_rows(found: dict[str, range]) -> dict[str, range]:
    for name, rows in found.items():
        if not rows:
            raise RefusedError(
                f'the split "{name}" would have no rows ({rows.start}:{rows.stop})',
                advice="Give it more rows, or leave it out",
            )
    return found
