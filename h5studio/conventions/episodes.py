"""Numbered episodes, each a group: robomimic's `/data/demo_0`, or `/episode_0` and `/traj_0`.

Files of them join by whole episodes. Joining their rows would splice unrelated ones.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from h5studio.conventions.convention import Convention
from h5studio.conventions.plain_attributes import texts, whole_number
from h5studio.core import paths, progress, regions
from h5studio.core.amendments import AfterAppend, Amendments, Written
from h5studio.core.errors import NotFoundError, RefusedError
from h5studio.core.records import Family
from h5studio.core.source import Block, Source
from h5studio.core.text import counted, encode, listed

if TYPE_CHECKING:
    from h5studio.conventions.convention import Rows
    from h5studio.core.changes import Change

_EPISODE = re.compile(r"((?:demo|episode|traj|trajectory|rollout)[_-]?)([0-9]{1,18})")
_HOMES = ("/data", paths.ROOT)
_MASKS = "/mask"  # robomimic's lists of the episodes for training, validation and so on
_STEPS = ("num_samples", "total_steps")  # of one episode
_ALL_STEPS = ("total", "total_steps")
_ALL_EPISODES = ("total_episodes", "num_episodes", "n_episodes", "num_demos")


class Episodes(Convention):
    def is_recognised(self) -> bool:
        return bool(self.home)

    @cached_property
    def home(self) -> str:
        for home in _HOMES:
            first = [name for name in _names(self.source, home, 8) if _EPISODE.fullmatch(name)]
            if first and self.source.node(paths.join(home, first[0])).is_group:
                return home
        return ""

    def joining(self, sources: Sequence[Source], axis: int | None) -> Amendments:
        return self.uniting(sources, ())

    def uniting(self, sources: Sequence[Source], roots: Sequence[str]) -> Amendments:
        result, home = Amendments(), self.home
        owned = [_episodes(source, home) for source in sources]
        if roots or sum(map(bool, owned)) < 2:
            return result
        renamed = _numbered_on(owned)
        for number, (source, names) in enumerate(zip(sources, renamed, strict=True)):
            for old, new in names.items():
                progress.advance(0)
                path, to = paths.join(home, old), paths.join(home, new)
                result.moved[number, path] = to
                if old != new and whole_number(source.attrs(path).get("id")) == _number(old):
                    result.attributes[to, "id"] = _number(new)
        totals = [source.attrs(home) for source, own in zip(sources, owned, strict=True) if own]
        for name in (*_ALL_STEPS, *_ALL_EPISODES):
            counts = [whole_number(attrs.get(name)) for attrs in totals]
            if None not in counts:
                result.attributes[home, name] = sum(filter(None, counts))
            elif any(counts):
                result.attributes[home, name] = None
                result.warnings.append(f"{name} of {home} is left out: not every file has it.")
        result.notes.append(
            f"{counted(sum(map(len, owned)), 'episode')} are kept whole. Where their numbers "
            "clash, those of a later file are numbered on."
        )
        return Amendments.of([result, _united_masks(sources, renamed)])

    def appending(self, path: str, axis: int, together: Sequence[str]) -> AfterAppend | None:
        episode = self._episode_of(path)
        steps = _steps(self.source, episode) if episode else None
        if steps != (self.source.node(path).shape or ())[axis]:
            return None
        totals = self._true_totals(_ALL_STEPS)
        return partial(_grown, self.home, {name: all - steps for name, all in totals.items()})

    def selecting(self, axes: Mapping[str, int], rows: Rows, count: int) -> Amendments:
        cut = {
            episode: steps
            for path, axis in axes.items()
            if (episode := self._episode_of(path))
            and (steps := _steps(self.source, episode))
            == (self.source.node(path).shape or ())[axis]
        }
        if len(cut) > 1:
            raise RefusedError(
                f"the same steps would be selected from {len(cut):,} unrelated episodes",
                file=self.source.file,
                path=self.home,
                advice="Extract one episode first, or have the others copied whole",
            )
        rest = {
            name: all - sum(cut.values()) for name, all in self._true_totals(_ALL_STEPS).items()
        }
        return _grown(self.home, rest, count * len(cut))

    def editing(self, changes: Sequence[Change], after: Source) -> Amendments | None:
        from h5studio.core.changes import Creation, Delete, Move  # reading does without

        places = [one.path for one in changes if isinstance(one, Creation | Move | Delete)]
        places += [one.to for one in changes if isinstance(one, Move)]
        if self.home not in map(paths.parent, places):
            return None
        return self._recounted(after, _episodes(after, self.home))

    def extracting(self, chosen: Sequence[str]) -> Amendments | None:
        if any(paths.is_within(self.home, path) for path in chosen):
            return None
        kept = {paths.name(episode) for episode in map(self._episode_of, chosen) if episode}
        return self._recounted(self.source, sorted(kept))

    def check_removal(self, removed: Sequence[str]) -> list[str]:
        gone = {paths.name(path) for path in removed if paths.parent(path) == self.home}
        masks = _masks(self.source) if gone else {}
        stale = [path for path, names in masks.items() if gone.intersection(names)]
        return [f"{listed(stale)} will still name {listed(sorted(gone))}."] * bool(stale)

    def _recounted(self, source: Source, episodes: Sequence[str]) -> Amendments:
        now = _totals(source, self.home, episodes)
        names = self._true_totals((*_ALL_STEPS, *_ALL_EPISODES))
        return Amendments(attributes={(self.home, name): now[name] for name in names})

    def _true_totals(self, names: Sequence[str]) -> dict[str, int]:
        attrs = self.source.attrs(self.home)
        true = _totals(self.source, self.home, _episodes(self.source, self.home))
        return {name: true[name] for name in names if whole_number(attrs.get(name)) == true[name]}

    def _episode_of(self, path: str) -> str:
        own = (up for up in paths.lineage(path) if paths.parent(up) == self.home)
        return next((up for up in own if _EPISODE.fullmatch(paths.name(up))), "")


def _names(source: Source, group: str, limit: int | None = None) -> list[str]:
    try:
        return source.names(group, limit) if source.node(group, follow=False).is_group else []
    except NotFoundError:
        return []


def _episodes(source: Source, home: str) -> list[str]:
    return sorted(filter(_EPISODE.fullmatch, _names(source, home)), key=_number)


def _number(name: str) -> int:
    return int(name[len(name.rstrip("0123456789")) :])


def _steps(source: Source, episode: str) -> int:
    attrs = source.attrs(episode)
    return next(filter(None, (whole_number(attrs.get(name)) for name in _STEPS)), 0)


def _totals(source: Source, home: str, episodes: Sequence[str]) -> dict[str, int]:
    steps = sum(_steps(source, paths.join(home, name)) for name in episodes)
    return dict.fromkeys(_ALL_STEPS, steps) | dict.fromkeys(_ALL_EPISODES, len(episodes))


def _grown(home: str, others: Mapping[str, int], count: int) -> Amendments:
    return Amendments(attributes={(home, name): rest + count for name, rest in others.items()})


def _numbered_on(owned: Sequence[Sequence[str]]) -> list[dict[str, str]]:
    """Each file's new names by its old ones. A file whose names are all free keeps them."""
    taken: set[str] = set()
    renamed, following = [], 0
    for names in owned:
        new = list(names)
        if not taken.isdisjoint(names):
            stem = names[0].rstrip("0123456789")
            new = [f"{stem}{following + at:0{len(names[0]) - len(stem)}}" for at in range(len(new))]
        taken.update(new)
        following = max([following, *(_number(name) + 1 for name in new)])
        renamed.append(dict(zip(names, new, strict=True)))
    return renamed


def _masks(source: Source) -> dict[str, list[str]]:
    places = (paths.join(_MASKS, name) for name in _names(source, _MASKS))
    lists = (
        path for path in places if (type := source.node(path).type) and type.family is Family.TEXT
    )
    return {path: texts(source.read(path)) for path in lists}


def _united_masks(sources: Sequence[Source], renamed: Sequence[Mapping[str, str]]) -> Amendments:
    import numpy as np

    masks: dict[str, list[bytes]] = {}
    for source, new in zip(sources, renamed, strict=True):
        for path, names in _masks(source).items():
            if not new.keys() >= set(names):
                raise RefusedError(
                    "it lists something other than the file's episodes, so it cannot be renumbered",
                    file=source.file,
                    path=path,
                    advice="Correct it or delete it first",
                )
            masks.setdefault(path, []).extend(encode(new[name]) for name in names)
    result = Amendments(removed=set(masks))
    for path, every in masks.items():
        values = np.array(every, "S")
        blocks = partial(_one_block, values)
        result.datasets[path] = Written(values.shape, values.dtype, blocks, "renumbered")
    return result


def _one_block(values: Any, _: Sequence[Source]) -> Iterator[Block]:
    yield Block(regions.whole(values.shape), values)
