"""What a user can choose for Average, read as people type it. Light enough for the window."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from h5studio.core.errors import RefusedError
from h5studio.core.text import counted, printable

DEFAULT_DECAY = 0.5
DEFAULT_DENSITY, DEFAULT_SCALE = 0.2, 1.0  # as in the paper on TIES
_EXAMPLE = "Give one number for each fold, such as 2,1,1 or 0.5 0.25 0.25"
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?"
_WEIGHT = re.compile(f"({_NUMBER})(?:/({_NUMBER}))?(%?)")


class Method(StrEnum):
    MEAN = "mean"
    MEDIAN = "median"
    EMA = "ema"
    SOUP = "soup"
    SLERP = "slerp"
    TIES = "ties"

    @property
    def noun(self) -> str:
        return _NOUNS.get(self, self.value)

    @property
    def takes_weights(self) -> bool:
        return self in (Method.MEAN, Method.SLERP)


_NOUNS = {
    Method.EMA: "exponential moving average",
    Method.SOUP: "greedy soup",
    Method.SLERP: "spherical interpolation",
    Method.TIES: "TIES merge",
}
_OWNERS = {"decay": Method.EMA, "base": Method.TIES, "density": Method.TIES, "scale": Method.TIES}


@dataclass(frozen=True, kw_only=True)
class Options:
    weights: str | Iterable[float] | None = None
    method: str = Method.MEAN
    decay: float | str | None = None
    base: Path | None = None
    density: float | str | None = None
    scale: float | str | None = None
    layers: str | Sequence[str] | None = None
    align: bool = False
    like: Path | None = None
    data: Path | None = None
    inputs: str | Sequence[str] | None = None
    labels: str | None = None
    score_data: Path | None = None


def method_of(options: Options) -> Method:
    try:
        return Method(str(options.method).strip().lower())
    except ValueError:
        raise RefusedError(
            f'there is no method "{options.method}"',
            advice="Choose mean, median, ema, soup, slerp or ties",
        ) from None


def weights_of(options: Options, folds: int) -> tuple[float, ...]:
    """How much each fold counts. They need not add up to one."""
    method = method_of(options)
    for name, owner in _OWNERS.items():
        if getattr(options, name) is not None and method is not owner:
            problem = f"the {method.noun} has no {name}"
            raise RefusedError(problem, advice=f"Choose the method {owner}")
    if method is Method.SLERP and folds != 2:
        problem = f"slerp goes from one model to another, and so takes two, not {folds}"
        raise RefusedError(problem, advice="Give two, or choose the mean")
    if options.weights is not None and not method.takes_weights:
        raise RefusedError(
            f"the {method.noun} takes no weights", advice="Leave them out, or choose the mean"
        )
    if method is Method.EMA:
        decay = _decay(options.decay)
        return tuple(decay ** (folds - 1 - at) * (1 - decay if at else 1) for at in range(folds))
    return (1.0,) * folds if options.weights is None else parse_weights(options.weights, folds)


def _decay(given: float | str | None) -> float:
    decay = DEFAULT_DECAY if given is None else number_in(given)
    if decay is None or not 0 < decay < 1:
        raise RefusedError(
            f'"{given}" is not a decay', advice="Give a number between 0 and 1, such as 0.9"
        )
    return decay


def density_of(options: Options) -> float:
    density = DEFAULT_DENSITY if options.density is None else number_in(options.density)
    if density is None or not 0 < density <= 1:
        advice = "Give the share of the changes to keep, above 0 and up to 1, such as 0.2 or 20%"
        raise RefusedError(f'"{options.density}" is not a density', advice=advice)
    return density


def scale_of(options: Options) -> float:
    scale = DEFAULT_SCALE if options.scale is None else number_in(options.scale)
    if scale is None or not 0 < scale < math.inf:
        advice = "Give a number above 0, such as 1"
        raise RefusedError(f'"{options.scale}" is not a scale', advice=advice)
    return scale


def parse_weights(given: str | Iterable[float], folds: int) -> tuple[float, ...]:
    """Read `2,1,1`, `[.5, .25, .25]`, `0,5; 0,5`, `50% 50%`, `2:1:1` or `1/3 2/3`."""
    if not isinstance(given, Iterable) or isinstance(given, bytes | dict | set):
        raise RefusedError(f"{given!r} is not a list of weights", advice=_EXAMPLE)
    words: list[Any] = _words(given, folds) if isinstance(given, str) else list(given)
    weights = []
    for word in words:
        weight = number_in(word)
        if weight is None or not math.isfinite(weight):
            shown = printable(word, limit=40)
            raise RefusedError(f'the weight "{shown}" is not a finite number', advice=_EXAMPLE)
        if weight < 0:
            raise RefusedError(f"the weight {weight:g} is negative", advice="Give zero or more")
        weights.append(weight)
    if len(weights) != folds:
        raise RefusedError(
            f"{counted(len(weights), 'weight')} for {counted(folds, 'fold')}", advice=_EXAMPLE
        )
    if not any(weights):
        raise RefusedError("all the weights are zero", advice="Give at least one fold a weight")
    # Scaling by a power of two is exact, and keeps any sum from overflowing.
    exponent = math.frexp(max(weights))[1] - 1
    return tuple(math.ldexp(weight, -exponent) for weight in weights)


def _words(text: str, folds: int) -> list[str]:
    body = unicodedata.normalize("NFKC", text).replace("⁄", "/").strip().strip("\"'")  # noqa: RUF001
    if body[:1] + body[-1:] in ("[]", "()"):
        body = body[1:-1]
    body = re.sub(r"\s*([/%])", r"\1", re.sub(r"/\s+", "/", body)).strip().rstrip(",;")
    plain = re.split(r"\s*[,;:]\s*|\s+", body) if body else []
    # With other separators between the numbers, a comma inside one is a decimal comma.
    spaced = re.split(r"\s*[;:]\s*|\s*,\s+|\s+", body)
    return spaced if (len(plain) != folds and 1 < len(spaced) == folds) or ";" in body else plain


def number_in(given: Any) -> float | None:
    """The value of a number, or of text such as `0,5`, `1/3` or `25%`."""
    if not isinstance(given, str):
        try:
            return None if isinstance(given, bool | bytes) else float(given)
        except (TypeError, ValueError, OverflowError):
            return None
    match = _WEIGHT.fullmatch(given.strip().lower().replace(",", ".").replace("−", "-"))
    if not match or (match[2] and not float(match[2])):
        return None
    return float(match[1]) / float(match[2] or 1) / (100 if match[3] else 1)


def patterns_of(options: Options) -> list[str]:
    given = [options.layers] if isinstance(options.layers, str) else options.layers or ()
    return [word.strip() for text in given for word in str(text).split(",") if word.strip()]


def labels_of(files: Sequence[Path]) -> tuple[str, ...]:
    """File names, with as many folders as it takes to tell different files apart."""
    whole = [file.absolute().parts for file in files]
    depth = 1
    while len({parts[-depth:] for parts in whole}) < len(set(whole)):
        depth += 1
    return tuple(str(Path(*parts[-depth:])) for parts in whole)
