"""A pickle as data, and back. A call is noted down, and nothing is imported or called."""

import io
import pickle
import pickletools
import struct
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from h5studio.core import progress
from h5studio.files.spans import DamageError

MAX_BYTES = 256 << 20
MAX_STEPS = 8_000_000
MAX_OBJECTS = 1_000_000

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("STRING", "BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8"),
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BYTEARRAY8"),
}
_CHANGES = {
    "SETITEM",
    "SETITEMS",
    "APPEND",
    "APPENDS",
    "ADDITEMS",
    "BUILD",
    "POP",
    "POP_MARK",
    "DUP",
}
_IDLE = {"PROTO", "FRAME", "STOP", "READONLY_BUFFER"}
_FIRST_MEMO = 16  # the standard library uses those below it for one literal


class LimitError(Exception):
    """Its arguments say what is too large, and the limit."""


@dataclass(frozen=True, slots=True)
class Name:
    """A class or function that the pickle asks for."""

    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"


@dataclass(eq=False, slots=True)
class Built:
    """What `maker(*args)` would be, and what is then put into it. A dict has no maker.

    Keys are never hashed, since a crafted one can take for ever.
    """

    maker: Any = None
    args: tuple[Any, ...] = ()
    pairs: list[list[Any]] = field(default_factory=list)
    items: list[Any] = field(default_factory=list)
    state: Any = None
    opcode: bytes = pickle.REDUCE
    keywords: Any = None


def load(stream: BinaryIO, persistent: Callable[[Any], Any]) -> Any:
    """Read one pickle. `persistent` says what stands for an object that is stored outside it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _Machine(persistent).run(stream)
    except DamageError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise DamageError(f"its pickle breaks off at byte {stream.tell():,}") from None


class _Machine:
    def __init__(self, persistent: Callable[[Any], Any]) -> None:
        self._persistent = persistent
        self._stack: list[Any] = []
        self._marked: list[list[Any]] = []
        self._objects = 0

    def run(self, stream: BinaryIO) -> Any:
        memo: dict[int, Any] = {}
        for step, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
            name: str = opcode.name
            if name in _LITERALS:
                self._stack.append(argument)
            elif name in ("BINPUT", "LONG_BINPUT", "PUT", "MEMOIZE"):
                place = len(memo) if argument is None else argument
                if place >> 32:
                    raise ValueError(place)
                memo[place] = self._stack[-1]
            elif name in ("BINGET", "LONG_BINGET", "GET"):
                self._stack.append(memo[-1 if argument is None else argument])
            elif name in _CONSTANTS:
                self._stack.append(_CONSTANTS[name])
            elif name == "MARK":
                self._marked.append(self._stack)
                self._stack = []
                if len(self._marked) > MAX_OBJECTS:
                    raise LimitError("the number of its objects", f"{MAX_OBJECTS:,}")
            elif name in _CHANGES:
                self._change(name)
            elif name not in _IDLE:
                made = self._make(name, argument)
                self._stack.append(made)
                self._objects += 1
                if self._objects > MAX_OBJECTS:
                    raise LimitError("the number of its objects", f"{MAX_OBJECTS:,}")
            if not step % 65536:
                progress.advance(0)
            if step > MAX_STEPS:
                raise LimitError("the number of steps in its pickle", f"{MAX_STEPS:,}")
        return self._stack.pop()

    def _take(self, count: int | None = None) -> list[Any]:
        """The last few values, or all since the mark."""
        if count is None:
            taken, self._stack = self._stack, self._marked.pop()
            return taken
        return [self._stack.pop() for _ in range(count)][::-1]

    def _change(self, name: str) -> None:
        match name:
            case "SETITEM" | "SETITEMS":
                taken = self._take(2 if name == "SETITEM" else None)
                self._stack[-1].pairs.extend(_paired(taken))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                taken = self._take(1 if name == "APPEND" else None)
                top = self._stack[-1]
                top = top.args[0] if name == "ADDITEMS" else top
                list.extend(top.items if isinstance(top, Built) else top, taken)
            case "BUILD":
                state = self._stack.pop()
                self._stack[-1].state = state
            case "POP" | "POP_MARK":
                self._take(1 if name == "POP" and self._stack else None)
            case "DUP":
                self._stack.append(self._stack[-1])

    def _make(self, name: str, argument: Any) -> Any:
        match name:
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._take(int(name[5]) if name[5:] else None))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                maker, args, *keywords = self._take(3 if name == "NEWOBJ_EX" else 2)
                if not isinstance(args, tuple):
                    raise TypeError(name)
                return Built(maker, args, [], [], None, getattr(pickle, name), *keywords)
            case "BINPERSID" | "PERSID":
                return self._persistent(argument if name == "PERSID" else self._stack.pop())
            case "EMPTY_DICT" | "DICT":
                return Built(pairs=_paired(self._take()) if name == "DICT" else [])
            case "EMPTY_LIST" | "LIST":
                return self._take() if name == "LIST" else []
            case "EMPTY_SET":
                return Built(Name("builtins", "set"), ([],))
            case "FROZENSET":
                return Built(Name("builtins", "frozenset"), (self._take(),))
            case "GLOBAL":
                return _name(argument.split(" ", 1))
            case "STACK_GLOBAL":
                return _name(self._take(2))
            case "INST":
                return Built(_name(argument.split(" ", 1)), tuple(self._take()))
            case "OBJ":
                maker, *args = self._take()
                return Built(maker, tuple(args))
        raise DamageError(f"its pickle asks, with {name}, for something that is not in the file")


def _name(words: list[Any]) -> Name:
    if not all(isinstance(word, str) and len(word) < 1000 for word in words):
        raise TypeError
    return Name(*words)


def _paired(values: list[Any]) -> list[list[Any]]:
    return [list(pair) for pair in zip(values[::2], values[1::2], strict=True)]


def dumps(value: Any, persistent: Callable[[Any], Any], protocol: int = 2) -> bytes:
    """The reverse of `load`. Plain data takes only opcodes that `weights_only=True` allows."""
    out = io.BytesIO()
    memo: dict[int, tuple[bytes, Any]] = {}
    names: dict[Name, Name] = {}

    def remember(value: Any) -> None:
        place = struct.pack("<I", _FIRST_MEMO + len(memo))
        memo.setdefault(id(value), (place, value))
        out.write(pickle.LONG_BINPUT + place)

    def put_marked(values: Any, opcode: bytes) -> None:
        if values or opcode == pickle.TUPLE:
            out.write(pickle.MARK)
            for each in values:
                put(each)
            out.write(opcode)

    def put(value: Any) -> None:
        value = names.setdefault(value, value) if isinstance(value, Name) else value
        if id(value) in memo:
            out.write(pickle.LONG_BINGET + memo[id(value)][0])
        elif value is None or isinstance(value, int | float | str | bytes | bytearray):
            out.write(pickle.dumps(value, min(protocol, 3))[2:-1])
            if value is not None and not isinstance(value, float) and value.__sizeof__() > 40:
                remember(value)
        elif isinstance(value, Name) and protocol < 4 and str(value).isprintable():
            out.write(pickle.GLOBAL + f"{value.module}\n{value.name}\n".encode())
            remember(value)
        elif isinstance(value, Name):
            put(value.module)
            put(value.name)
            out.write(pickle.STACK_GLOBAL)
        elif isinstance(value, tuple):
            put_marked(value, pickle.TUPLE)
            remember(value)
        elif isinstance(value, list):
            out.write(pickle.EMPTY_LIST)
            remember(value)
            put_marked(value, pickle.APPENDS)
        elif isinstance(value, Built):
            put_built(value)
        else:
            put(persistent(value))
            out.write(pickle.BINPERSID)

    def put_built(value: Built) -> None:
        if value.maker is None:
            out.write(pickle.EMPTY_DICT)
        else:
            for part in (value.maker, value.args, value.keywords)[: 2 + bool(value.keywords)]:
                put(part)
            out.write(value.opcode)
        remember(value)
        put_marked(value.items, pickle.APPENDS)
        put_marked([each for pair in value.pairs for each in pair], pickle.SETITEMS)
        if value.state is not None:
            put(value.state)
            out.write(pickle.BUILD)

    out.write(pickle.PROTO + bytes([protocol]))
    put(value)
    return out.getvalue() + pickle.STOP
