"""The word for each row of an embedding, where the file settles it."""

import re
from collections.abc import Sequence

from h5studio.core.attribute_names import FOLDER_CONFIG
from h5studio.core.source import Source
from h5studio.models.anatomy import owner_of
from h5studio.models.anatomy.simple import last_name
from h5studio.models.graph import unrolled
from h5studio.models.records import Layer, Model
from h5studio.models.vocabularies import vocabularies

_OF_TOKENS = re.compile(
    r"(word|tok|tokens?)_emb(d|ed|eddings?)?|embed_(tokens|in|out)|wte|shared|lm_head"
)
_LOOKUPS = ("TextVectorization", "StringLookup", "IntegerLookup")
_MOST_PADDING = 1024  # rows beyond the last token, which round the table up


def words_of(source: Source, model: Model, path: str) -> Sequence[str]:
    """There may be fewer than rows. Raises `ReadError` if the vocabulary is damaged."""
    layer, weight = owner_of(model, path), model.weight_at(path)
    if layer is None or weight is None:
        return ()
    rows = weight.shape[0]
    if lookup := _lookup_before(model, layer):
        words = _numbered(source, model, lookup, rows)
        return words if len(words) <= rows else ()
    config = dict(model.documents).get(FOLDER_CONFIG)
    has_two = isinstance(config, dict) and config.get("share_encoder_decoder_embeddings") is False
    if has_two or not _OF_TOKENS.fullmatch(last_name(layer)):
        return ()
    words = source.vocabulary() or ()
    return words[:rows] if abs(rows - len(words)) <= min(_MOST_PADDING, rows // 4) else ()


def _lookup_before(model: Model, layer: Layer) -> Layer | None:
    if not model.graph.is_wired:
        return None
    layers = {each.name: each for each in unrolled(model.graph).layers}
    feeders = [layers[name] for name in layers.get(layer.name, Layer("")).inputs]
    return feeders[0] if len(feeders) == 1 and feeders[0].kind in _LOOKUPS else None


def _numbered(source: Source, model: Model, lookup: Layer, rows: int) -> Sequence[str]:
    """A lookup layer numbers its mask first, then the unknown words, then the rest."""
    options = lookup.options
    known = (x for x in vocabularies(source, model) if x.name.startswith(f"{lookup.name}, in "))
    found, unknown = next(known, None), options.get("num_oov_indices", 1)
    if not found or options.get("output_mode", "int") != "int" or options.get("invert"):
        return ()
    if type(unknown) is not int or unknown > rows:
        return ()
    mask = "" if lookup.kind == "TextVectorization" else options.get("mask_token")
    masks = [] if mask is None else [str(mask) or "[PAD]"]
    words = [*masks, *[str(options.get("oov_token", "[UNK]"))] * unknown, *found.words]
    return words if options.get("vocabulary_size") in (None, len(words)) else ()
