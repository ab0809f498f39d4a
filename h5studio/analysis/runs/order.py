"""Telling a folder of checkpoints from any other, and putting them in the order of training."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from h5studio.core import paths, progress, regions
from h5studio.core.errors import Error
from h5studio.core.text import natural_key
from h5studio.formats.detect import format_of, open_source
from h5studio.formats.tensorflow.locate import CHECKPOINT_MEMBER
from h5studio.models import is_model, read_model

MOST_ENTRIES = 20_000
_MOST_OBJECTS = 50_000
_MOST_SERIES = 12
_GLIMPSE, _AKIN = 16_384, 0.5
_ENDING = re.compile(r"(\.(weights|pth|safetensors|index))*\.[a-z][a-z0-9]*$")
_HASH = re.compile(r"(?<![a-z0-9])(?=[0-9a-f]*[a-f][0-9]+[a-f])[0-9a-f]{6,}(?![a-z0-9])")
_TOKEN = re.compile(
    r"(?:f1|top[15])(?![0-9])|[^\W\d_]+"
    r"|[0-9]+(?:\.[0-9]+(?![0-9]|\.[0-9]))?(?:(?<=\.[0-9])e-[0-9]+|e-0[0-9]|[km](?![a-z]))?"
)
_WEIGHT_SHARD = re.compile(r"_[0-9]{5}(?=\.weights\.h5$)")
# The coarser counter comes first, since the finer may start again within it.
_COUNTERS = {
    "epoch": re.compile(r"e|ep|.*epochs?"),
    "step": re.compile(r"it|.*(steps?|iters?|iterations?|batch|updates?)"),
    "checkpoint": re.compile(r"cp|.*(ckpt|chkpt|checkpoint|snapshot)"),
}
_SCORE = re.compile(r".*(loss|acc|accuracy|score|error)|auc|f1|top[15]|m?iou|dice|ppl|[cw]er|mse")
_VARIANT = re.compile(r".*(fold|seed)|k|f|cv|split|run|trial|part|piece|shard|rank|of|member")
_STATE = re.compile(  # what is saved beside a checkpoint; `opt-125m` is a model
    r"(?<![a-z])(opt(?!.?[0-9.]+[mb])|optim|optimizer|scheduler|scaler|rng|args|events)(?![a-z])"
)
_FIRST, _LAST = {"init", "initial"}, {"last", "latest", "final"}
_REMARKS = {"best", "nan", "inf", *_FIRST, *_LAST}
_HOMES = ("checkpoints", "ckpts", "weights")


@dataclass(frozen=True, slots=True)
class Checkpoint:
    file: Path
    name: str
    label: str  # `epoch 12`, `best`
    step: float | None = None  # where one counter tells the checkpoints apart
    is_aside: bool = False  # its name does not say when it was saved
    modified_ns: int = 0
    is_numbered: bool = False


@dataclass(frozen=True)
class Run:
    checkpoints: tuple[Checkpoint, ...]
    unit: str  # what `Checkpoint.step` counts
    left_out: tuple[str, ...] = ()  # other checkpoints in the folder
    is_also_model: bool = False

    @property
    def latest(self) -> int:
        return max(at for at, each in enumerate(self.checkpoints) if not each.is_aside)


@dataclass(frozen=True)
class _Name:
    file: Path
    text: str
    ending: str
    words: tuple[str, ...]  # all that the members of a series have in common
    counters: tuple[tuple[str, float], ...]
    remarks: frozenset[str]


def find_run(folder: Path) -> Run | None:
    """None unless two or more entries are checkpoints of one model, numbered by step or epoch."""
    homes = (folder, *(folder / name for name in _HOMES))
    try:
        run = next(filter(None, (_run_in(home) for home in homes if home.is_dir())), None)
    except OSError:
        return None  # opening the folder will say why
    if run is None or not _is_readable(folder):
        return run
    with_members = {each.file.name for each in run.checkpoints}
    try:
        with open_source(folder) as source:
            if any(
                file.name in with_members for file in source.info().files if file.parent == folder
            ):
                return run  # the folder only stands for its latest checkpoint
    except Error:
        return run
    final = Checkpoint(folder, folder.name, "final model", is_aside=True)
    return replace(run, checkpoints=(*run.checkpoints, final), is_also_model=True)


def _run_in(folder: Path) -> Run | None:
    with os.scandir(folder) as listing:
        entries = {entry.name: entry.is_dir() for entry in islice(listing, MOST_ENTRIES + 1)}
    if len(entries) > MOST_ENTRIES:
        return None
    parsed = (
        _parse(folder / name, is_folder)
        for name, is_folder in entries.items()
        if not (name.startswith((".", "tmp-")) or _STATE.search(name.lower()))
        and not (_WEIGHT_SHARD.search(name) and _shard_index(name) in entries)
    )
    names = sorted(set(parsed), key=lambda name: natural_key(name.text))
    series: dict[object, list[_Name]] = defaultdict(list)
    for name in names:
        if name.counters:
            series[name.words, name.ending, tuple(unit for unit, _ in name.counters)].append(name)

    def rank(members: list[_Name]) -> tuple[object, ...]:
        return -len(members), len(members[0].words), len(members[0].ending)

    counted = [each for each in series.values() if len({name.counters for name in each}) > 1]
    for members in sorted(counted, key=rank)[:_MOST_SERIES]:
        members.sort(key=lambda name: name.counters)
        if (inner := _inner_name(members)) is not None:
            return _arranged(members, names, inner)
    return None


def _shard_index(name: str) -> str:
    return _WEIGHT_SHARD.sub("", name).removesuffix(".h5") + ".json"


def _parse(file: Path, is_folder: bool) -> _Name:
    text, ending = file.name, "/"
    if not is_folder and (member := CHECKPOINT_MEMBER.fullmatch(text)):
        text, ending, file = member[1], ".index", file.with_name(f"{member[1]}.index")
    elif not is_folder:
        ending = found[0] if (found := _ENDING.search(text.lower())) else ""
    stem = text.lower().removesuffix(ending)
    words: list[str] = []
    named: dict[str, float] = {}
    bare: list[tuple[str, float]] = []
    before, tokens = "", _TOKEN.findall(_HASH.sub("", stem))
    for token, after in zip(tokens, [*tokens[1:], ""], strict=False):
        if not "0" <= token[0] <= "9":
            before = token
            words += [token] * (token not in _REMARKS and token != "v")
            continue
        number = float(token.replace("k", "e3").replace("m", "e6"))
        unit = next((unit for unit, word in _COUNTERS.items() if word.fullmatch(before)), "")
        if unit and unit not in named and (token.isalnum() or unit == "epoch"):
            named[unit] = number
        elif _VARIANT.fullmatch(before) or after == "of":
            words.append(token)
        elif token.isalnum() and not _SCORE.fullmatch(before) and before != "v":
            bare.append(("", number))
        before = ""
    counters = [(unit, named[unit]) for unit in _COUNTERS if unit in named]
    # In `checkpoint_2_500` the second number counts too; after `epoch` or `step` it is a score.
    counters += bare if set(named) <= {"checkpoint"} else []
    remarks = frozenset(_REMARKS.intersection(tokens))
    return _Name(file, text, ending, tuple(words), tuple(counters), remarks)


def _is_readable(file: Path) -> bool:
    progress.advance(0)
    try:
        format_of(file)
    except Error:
        return False
    return True


def _inner_name(members: list[_Name]) -> str | None:
    """What to open in each member, which is nothing for a file. None if they are no checkpoints."""
    last = len(members) - 1
    tried = [members[at].file for at in dict.fromkeys([0, last // 2, last - 1, last])]
    inner = ""
    if not any(map(_is_readable, tried)):
        inside = (file for each in tried if each.is_dir() for file in islice(each.iterdir(), 50))
        files = [file for file in inside if file.is_file() and not _STATE.search(file.name.lower())]
        files.sort(key=lambda file: -file.stat().st_size)
        if not (inner := next((file.name for file in files if _is_readable(file)), "")):
            return None
    if members[0].counters[0][0]:
        return inner
    # A bare number may as well count data files, folds, or the sizes of a family of models.
    starts = dict.fromkeys([0, last // 2, last - 1])
    pairs = ([_glimpse(name.file / inner) for name in members[at : at + 2]] for at in starts)
    return inner if any(_are_akin(*pair) for pair in pairs) else None


def _glimpse(file: Path) -> NDArray[np.float64]:
    """The first values of a model's largest weight. There are none if it is no model."""
    try:
        progress.working_on(file)
        with open_source(file) as source:
            nodes = source.walk_if_few(paths.ROOT, _MOST_OBJECTS) if is_model(source) else None
            weights = read_model(source, nodes).weights if nodes else ()
            if found := [weight for weight in weights if weight.type.is_real and weight.count]:
                weight = max(found, key=lambda weight: weight.count)
                start = next(regions.blocks(regions.whole(weight.shape), 1, budget=_GLIMPSE))
                return source.read_region(weight.path, start).astype(np.float64).ravel()
    except Error:
        pass
    return np.zeros(0)


def _are_akin(one: NDArray[np.float64], other: NDArray[np.float64]) -> bool:
    """Weights from different random starts are uncorrelated. NaN says nothing against a run."""
    if len(one) != len(other) or not len(one):
        return False
    with np.errstate(all="ignore"):
        return not one @ other < _AKIN * np.linalg.norm(one) * np.linalg.norm(other)


def _arranged(members: list[_Name], names: list[_Name], inner: str) -> Run:
    def checkpoint(name: _Name, label: str, step: float | None = None) -> Checkpoint:
        file = name.file / inner
        modified = file.stat().st_mtime_ns if file.exists() else 0
        is_aside = not name.counters and not name.remarks & (_FIRST | _LAST)
        return Checkpoint(file, name.text, label, step, is_aside, modified, bool(name.counters))

    columns = zip(*(name.counters for name in members), strict=True)
    varying = [at for at, column in enumerate(columns) if len(set(column)) > 1]
    finest = [name.counters[varying[-1]][1] for name in members]
    has_steps = finest == sorted(set(finest))
    numbered = []
    for name, step in zip(members, finest, strict=True):
        shown = [name.counters[at] for at in varying]
        label = ", ".join(f"{unit or 'checkpoint'} {number:.15g}" for unit, number in shown)
        is_plain = len(shown) == 1 or all(unit for unit, _ in shown)
        numbered.append(
            checkpoint(name, label if is_plain else name.text, step if has_steps else None)
        )
    taken = set(members)
    others = [name for name in names if name not in taken and name.ending == members[0].ending]
    remarked = [name for name in others if name.remarks and not name.counters]
    first = [checkpoint(name, "initial") for name in remarked if name.remarks & _FIRST]
    after = [
        checkpoint(name, " ".join(sorted(name.remarks)))
        for name in remarked
        if not name.remarks & _FIRST
    ]
    after.sort(key=lambda each: (each.is_aside, each.label == "final", each.modified_ns))
    left_out = [name.text for name in others if name not in remarked and name.ending != "/"]
    unit = members[0].counters[varying[-1]][0] if has_steps else ""
    return Run((*first, *numbered, *after), unit or "checkpoint", tuple(left_out))
