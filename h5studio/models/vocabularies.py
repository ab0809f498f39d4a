"""The lists of words that give a model's embeddings their meaning, wherever they are kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any

from h5studio.core import paths
from h5studio.core.source import Source
from h5studio.core.text import decode
from h5studio.models.records import Layer, Model, portable

_MOST_KEYS = 20_000_000


@dataclass(frozen=True, slots=True)
class Vocabulary:
    name: str  # its layer, and where it is kept
    words: Sequence[str]  # in the order of their numbers, after a layer's reserved tokens


def vocabularies(source: Source, model: Model) -> list[Vocabulary]:
    """In the order of the model. Raises `ReadError` if one is damaged."""
    # TextVectorization saves its words a second time, for its inner layer.
    lists = {
        portable(place): words
        for place, words in source.word_lists().items()
        if "_lookup_layer" not in place
    }
    found = []
    for layer in model.graph.walk():
        asset = f"assets{portable(layer.path)}/vocabulary.txt"
        if asset in lists:
            found.append(_of_layer(layer, asset, lists.pop(asset)))
        elif words := _given(layer):
            found.append(_of_layer(layer, "the configuration", words))
    return [*found, *(Vocabulary(*item) for item in lists.items()), *_tables(source, model)]


def _given(layer: Layer) -> list[str]:
    words: Any = layer.config.get("vocabulary")
    if isinstance(words, dict) and isinstance(words.get("config"), dict):
        words = words["config"].get("value")  # an array or a tuple
    return [str(word) for word in words] if isinstance(words, list) else []


def _of_layer(layer: Layer, place: str, words: Sequence[str]) -> Vocabulary:
    """An adapted vocabulary starts with the reserved tokens, and a given one need not."""
    tokens = (layer.config.get("mask_token", ""), layer.config.get("oov_token", "[UNK]"))
    reserved = {str(token) for token in tokens if token is not None}
    return Vocabulary(f"{layer.name}, in {place}", [*dropwhile(reserved.__contains__, words)])


def _tables(source: Source, model: Model) -> Iterator[Vocabulary]:
    """A checkpoint holds a lookup table as keys and values, in no particular order."""
    for keys in model.other:
        values = model.weight_at(keys.path.removesuffix("-keys") + "-values")
        if values and values.shape == keys.shape == (keys.count,) and 0 < keys.count <= _MOST_KEYS:
            words = (decode(x) if isinstance(x, bytes) else str(x) for x in source.read(keys.path))
            pairs = sorted(zip(source.read(values.path).tolist(), words, strict=True))
            yield Vocabulary(paths.parent(keys.path), [word for _, word in pairs])
