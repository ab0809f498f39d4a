"""What every `Source` owes its callers, whatever the format."""

import json
import pickle

import numpy as np
import pytest

from h5studio.core import cells, paths, regions
from h5studio.core.errors import NotFoundError, ReadError, RefusedError
from h5studio.core.records import Kind
from h5studio.core.source import Fill

MOST_VALUES = 50_000


def check_contract(source, *, most_objects=None, unreadable=()):
    """Check an open source. `unreadable` are the paths of datasets whose values must be refused."""
    info = source.info()
    assert info.title and info.size > 0 and all(file.exists() for file in info.files)
    root = source.node("/")
    assert root.kind is Kind.GROUP and root.path == "/"
    with pytest.raises(NotFoundError):
        source.node("/no such name")
    with pytest.raises(RefusedError):
        source.read("/")

    nodes = list(source.walk())
    seen = {"/"}
    for node in nodes:
        assert paths.parent(node.path) in seen and node.path not in seen
        seen.add(node.path)
    step = 1 + len(nodes) // most_objects if most_objects else 1
    for node in [root, *nodes[::step]]:
        assert pickle.loads(pickle.dumps(node)) == node
        _check_attributes(source, node)
        if node.problem or node.path in unreadable:
            with pytest.raises(ReadError):
                source.read(node.path)
            continue
        _check_names(source, node)
        if node.is_dataset:
            _check_dataset(source, node)


def _check_names(source, node):
    names = source.names(node.path)
    assert len(set(names)) == len(names) == node.children
    assert source.names(node.path, 1) == names[:1]
    assert sorted(source.ordered_names(node.path)) == sorted(names)


def _check_attributes(source, node):
    attributes = pickle.loads(pickle.dumps(source.attributes(node.path)))
    assert sorted(source.attribute_names(node.path)) == sorted(each.name for each in attributes)
    for attribute in attributes:
        assert not attribute.problem
        assert len(cells.attribute_text(attribute, pretty=False, limit=50)) <= 50
        _strict_json(attribute.value, attribute.type)


def _strict_json(values, type):
    text = json.dumps(cells.to_json(values, type), allow_nan=False, ensure_ascii=False)
    return text.encode()


def _check_dataset(source, node):
    path, type = node.path, node.type
    assert source.storage(path).chunks == source.chunks(path)
    assert len(source.axes(path)) == len(node.shape or ())
    if node.shape is None:
        assert source.read(path) is None and not list(source.scan(path))
        return
    most = regions.block_shape(node.shape, 1, MOST_VALUES if type.is_real else 200)
    region = tuple(range(min(pair)) for pair in zip(node.shape, most, strict=True))
    values = source.read_region(path, region)
    assert values.shape == regions.shape_of(region) + type.shape
    assert not type.is_real or type.enum or type.has_odd_bits or values.dtype.name == type.name

    strided = tuple(axis[len(axis) // 3 :: 2] for axis in region)
    expected = values[(*regions.as_slices(strided), ...)]
    assert _same(source.read_region(path, strided), expected, type)
    for column in cells.columns(type):
        assert len(cells.texts(column.pick(expected), column.type)) >= regions.count_of(strided)

    visits = np.zeros(regions.shape_of(region), int)
    fill = 0
    for piece in source.scan(path, region, budget=max(64, values.nbytes // 3)):
        if isinstance(piece, Fill):
            assert not visits.any()
            fill += piece.count
        else:
            index = (*regions.as_slices(piece.region), ...)
            visits[index] += 1
            assert _same(piece.values, values[index], type)
    assert visits.max(initial=0) <= 1 and fill == (visits == 0).sum()
    for written in source.written_regions(path):
        assert visits[regions.as_slices(written)].all()


def _same(found, expected, type):
    if found.shape != expected.shape:
        return False
    if found.dtype.hasobject or found.dtype.names:
        return _strict_json(found, type) == _strict_json(expected, type)
    return found.dtype == expected.dtype and found.tobytes() == expected.tobytes()
