"""The grammar of a condition on rows, such as `label != 3 and weight > 0.5`.

It becomes plain records, and nothing in it is ever run.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation

from h5studio.core.errors import RefusedError
from h5studio.core.text import printable

MOST_CHARACTERS = 100_000
MOST_NESTING = 50

_EXAMPLE = 'Write it as in: label in (1, 7) and not (weight <= 0.5 or city == "Oslo")'
_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>[-+]?(?:(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf(?:inity)?)(?![\w./]))
    | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[“„][^“”]*[“”]|\u2018[^\u2019]*\u2019)
    | (?P<quoted>`[^`]+`)
    | (?P<word>[\w/][\w/.:]*)
    | (?P<sign>[=!<>]=|<>|&&|\|\||[<>=()\[\],&|~!≠≤≥])
    )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_SPELLINGS = {"=": "==", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">=", "~": "not", "!": "not"}
_SPELLINGS |= {"&": "and", "&&": "and", "|": "or", "||": "or"}
_KEYWORDS = {"and", "or", "not", "in", "is"}
_CONSTANTS = {"true": Decimal(1), "false": Decimal(0), "nan": Decimal("nan")}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}


@dataclass(frozen=True, slots=True)
class Name:
    """A dataset or a field, and perhaps one place within each of its rows."""

    text: str
    index: tuple[int, ...] = ()
    as_finite: bool = False  # it stands for whether every value there is finite

    def __str__(self) -> str:
        return self.text + f"{list(self.index)}" * bool(self.index)


Constant = Decimal | str


@dataclass(frozen=True, slots=True)
class Comparison:
    name: Name
    sign: str
    other: Name | Constant


@dataclass(frozen=True, slots=True)
class Among:
    name: Name
    constants: tuple[Constant, ...]


@dataclass(frozen=True, slots=True)
class Logic:
    word: str  # and, or, not
    parts: tuple["Condition", ...]


Condition = Comparison | Among | Logic | Name


def parse(text: str) -> Condition:
    if len(text) > MOST_CHARACTERS:
        raise RefusedError(
            f"the condition is longer than {MOST_CHARACTERS:,} characters", advice="Shorten it"
        )
    parser = _Parser(text.replace("−", "-").rstrip())
    condition = parser.either(0)
    parser.expect("end", '"and" or "or"')
    return condition


def names_in(condition: Condition) -> Iterator[Name]:
    if isinstance(condition, Logic):
        for part in condition.parts:
            yield from names_in(part)
    elif isinstance(condition, Name):
        yield condition
    else:
        yield condition.name
        if isinstance(condition, Comparison) and isinstance(condition.other, Name):
            yield condition.other


def spelled(name: str) -> str:
    """A path or a field as it must be written in a condition."""
    match = _TOKEN.fullmatch(name)
    is_plain = match and match["word"] == name and name.lower() not in {*_KEYWORDS, *_CONSTANTS}
    return name if is_plain else f"`{name}`"


def renamed(text: str, names: dict[str, str]) -> str:
    """A valid condition, with other names in place of these."""

    def swap(match: re.Match[str]) -> str:
        word = match["word"] or ""
        name = (match["quoted"] or "")[1:-1] or word * (spelled(word) == word)
        gap = match[0].removesuffix(match[0].lstrip())
        return gap + spelled(names[name]) if name in names else match[0]

    return _TOKEN.sub(swap, text)


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._end = text, 0
        self._kind = self._word = ""
        self._advance()

    def _advance(self) -> str:
        """Gives the token that it leaves."""
        left, self._start = self._word, self._end
        if not (match := _TOKEN.match(self._text, self._end)):
            self._kind = "end" if self._end == len(self._text) else "unknown"
            return left
        self._kind, self._end = str(match.lastgroup), match.end()
        self._word = match[self._kind]
        if self._kind == "sign" or (self._kind == "word" and self._word.lower() in _KEYWORDS):
            self._kind = _SPELLINGS.get(self._word, self._word.lower())
        return left

    def _takes(self, kind: str) -> bool:
        if is_there := self._kind == kind:
            self._advance()
        return is_there

    def expect(self, kind: str, wanted: str) -> None:
        if not self._takes(kind):
            raise self._lacks(wanted)

    def _lacks(self, wanted: str) -> RefusedError:
        rest = printable(self._text[self._start :].strip(), limit=30)
        where = f"where it has: {rest}" if rest else "at its end"
        return RefusedError(f"the condition needs {wanted} {where}", advice=_EXAMPLE)

    def either(self, depth: int) -> Condition:
        return self._series("or", lambda: self._series("and", lambda: self._single(depth)))

    def _series(self, word: str, part: Callable[[], Condition]) -> Condition:
        parts = [part()]
        while self._takes(word):
            parts.append(part())
        return Logic(word, tuple(parts)) if len(parts) > 1 else parts[0]

    def _single(self, depth: int) -> Condition:
        if depth > MOST_NESTING:
            raise RefusedError(
                f"the condition is nested more than {MOST_NESTING} deep", advice="Simplify it"
            )
        if self._takes("not"):
            return Logic("not", (self._single(depth + 1),))
        if self._takes("("):
            inner = self.either(depth + 1)
            self.expect(")", "a closing parenthesis")
            return inner
        left = self._operand()
        if isinstance(left, Name) and self._kind in ("is", "not", "in"):
            return self._membership(left)
        chain: list[Condition] = []
        while (sign := self._kind) in _MIRRORED:
            self._advance()
            right = self._operand()
            if isinstance(left, Name):
                chain.append(Comparison(left, sign, right))
            elif isinstance(right, Name):
                chain.append(Comparison(right, _MIRRORED[sign], left))
            else:
                advice = "Name a dataset, without quotes; an odd name goes between `backticks`"
                raise RefusedError("the condition compares two constants", advice=advice)
            left = right
        if chain:
            return Logic("and", tuple(chain)) if len(chain) > 1 else chain[0]
        if not isinstance(left, Name):
            raise self._lacks("a comparison")
        return left

    def _membership(self, name: Name) -> Condition:
        is_single, is_negated = self._takes("is"), self._takes("not")
        if is_single and self._kind == "word" and self._word.lower() == "finite":
            self._advance()
            finite = replace(name, as_finite=True)
            return Logic("not", (finite,)) if is_negated else finite
        if is_single:
            constants = [self._constant()]
        else:
            self.expect("in", "the word in")
            closing = "]" if self._kind == "[" else ")"
            self.expect("[" if closing == "]" else "(", "a list in parentheses")
            constants = []
            while not self._takes(closing):
                constants.append(self._constant())
                if self._kind != closing:
                    self.expect(",", f"a comma or {closing}")
        among = Among(name, tuple(constants))
        return Logic("not", (among,)) if is_negated else among

    def _constant(self) -> Constant:
        if self._kind == "text":
            return re.sub(r"""\\([\\"'])""", r"\1", self._advance()[1:-1])
        if self._kind == "word" and self._word.lower() in _CONSTANTS:
            return _CONSTANTS[self._advance().lower()]
        try:
            number = Decimal(self._word if self._kind == "number" else "")
        except InvalidOperation:
            raise self._lacks("a number, or text in quotes,") from None
        self._advance()
        return number

    def _operand(self) -> Name | Constant:
        if self._kind not in ("word", "quoted", "number", "text"):
            raise self._lacks("a name, a number, or text in quotes,")
        if self._kind in ("number", "text") or self._word.lower() in _CONSTANTS:
            return self._constant()
        text = self._advance().strip("`")
        if self._kind == "(" and re.fullmatch(r"(\w+\.)?is(finite|nan|inf|na|null)", text):
            advice = "For the rows without NaN or Inf, write it as in: x is finite"
            raise RefusedError("a condition has no functions", advice=advice)
        index: list[int] = []
        if self._takes("["):
            while not index or self._takes(","):
                if self._kind != "number" or not re.fullmatch("-?[0-9]{1,18}", self._word):
                    raise self._lacks("a whole number")
                index.append(int(self._advance()))
            self.expect("]", "a closing bracket")
        return Name(text, tuple(index))
