"""Writing any source as HDF5."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from h5studio.core import paths
from h5studio.core.attribute_names import CONFIG, METADATA, STORED_NAME
from h5studio.core.output_values import Alterations, OutputTensor
from h5studio.core.records import Trait
from h5studio.core.source import Source
from h5studio.formats.selected import Selected
from h5studio.formats.tensor_tree import text_attribute
from h5studio.formats.writing import Writer
from h5studio.hdf5.clone.altered import check_clone, write_clone
from h5studio.hdf5.tensor_writer import TREE_RULE, tree_paths, write_hdf5


class Hdf5Writer(Writer):
    is_tree = True
    naming_rule = TREE_RULE

    def can_copy(self, source: Source) -> bool:
        return Trait.CLONEABLE in source.info().traits

    def check_copy(self, source: Source, replaced: Sequence[str] = ()) -> None:
        check_clone(source, replaced)

    def copy(self, source: Source, file: Path, alterations: Alterations) -> list[str]:
        adds = alterations.keeps_documents and Trait.NATIVE not in source.info().traits
        found = source.attributes(paths.ROOT) if adds else []
        documents = [item for item in found if item.name in (CONFIG, METADATA)]
        return write_clone(source, file, alterations, documents)

    def element(self, source: Source, selected: Selected) -> tuple[np.dtype[Any], list[str]]:
        dtype = selected.dtype(source)
        change = "times are stored as opaque values, which h5py reads as times"
        return dtype, [change] * (dtype.kind in "Mm")

    def renamed(self, held: Collection[str]) -> dict[str, str]:
        return tree_paths(held)

    def write(self, source: Source, file: Path, tensors: Mapping[str, OutputTensor]) -> None:
        attributes = {paths.ROOT: source.attributes(paths.ROOT)}
        for path, tensor in tensors.items():
            renamed = [text_attribute(STORED_NAME, path[1:])] if tensor.path != path else []
            attributes[tensor.path] = [*source.attributes(path), *renamed]
        if Trait.CLONEABLE not in source.info().traits:
            groups = [node.path for node in source.walk() if node.is_group]
            filled = {up for path in tensors for up in paths.lineage(path)}
            dropped = Alterations(frozenset(source.info().roles.optimizers) - filled).drops
            noted = [path for path in groups if source.attribute_names(path) and not dropped(path)]
            # Each is given a member here, so that it is renamed as the parents of tensors are.
            moved = tree_paths([*tensors, *(f"{path}/\1" for path in noted)])
            for path in noted:
                place = paths.parent(moved.get(f"{path}/\1", f"{path}/\1"))
                attributes[place] = source.attributes(path)
        write_hdf5(file, list(tensors.values()), attributes)
