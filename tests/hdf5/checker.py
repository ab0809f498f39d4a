"""An independent check that a copy of an HDF5 file lost nothing. It shares no code with the clone.

Both files are walked in step through h5py. Objects are matched one to one, so shared links,
references and named types must have the same shape in both.
"""

import contextlib
import itertools
import math

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
from h5py import h5a, h5d, h5l, h5o, h5r, h5s, h5t

FAILURES = (OSError, KeyError, RuntimeError, TypeError, ValueError)


def losses(original, copy, *, root="/", copy_root=None, ignore=(), storage=True, values=True):
    """Every difference between the objects below `root` and their copies, as text.

    Paths in `ignore` may be missing or differ. `storage=False` allows other chunks and filters,
    and `values=False` other values in datasets.
    """
    with h5py.File(original, "r", locking=False) as a, h5py.File(copy, "r", locking=False) as b:
        check = Check(a, b, root, copy_root or root, set(ignore), storage, values)
        check.walk()
        if root == "/" == (copy_root or root):
            check.same("/", "user block", user_block(original, a), user_block(copy, b))
        return check.found


def user_block(path, file):
    with open(path, "rb") as raw:
        return raw.read(file.userblock_size)


def raw(text):
    return text.encode("utf-8", "surrogateescape")


def address(item):
    return h5py.h5g.get_objinfo(item).objno


def attempt(read):
    try:
        return read()
    except FAILURES:
        return "unreadable"


class Check:
    def __init__(self, a, b, root, copy_root, ignore, storage, values):
        self.a, self.b, self.root, self.copy_root = a, b, root, copy_root
        self.ignore, self.storage, self.values = ignore, storage, values
        self.found = []
        self.forward, self.backward = {}, {}
        self.pointed = []

    def same(self, path, what, first, second):
        if first != second:
            self.found.append(f"{path}: {what}: {first!r:.200} became {second!r:.200}")
        return first == second

    def walk(self):
        tops = h5o.open(self.a.id, raw(self.root)), h5o.open(self.b.id, raw(self.copy_root))
        pending = [(self.root, *tops)]
        while pending:
            path, x, y = pending.pop()
            if not self.same(path, "kind", type(x), type(y)) or not self.match(path, x, y):
                continue
            self.attributes(path, x, y)
            if isinstance(x, h5py.h5g.GroupID):
                pending += self.members(path, x, y)
            elif isinstance(x, h5d.DatasetID):
                self.dataset(path, x, y)
            else:
                self.same(path, "type", describe(x), describe(y))
        for path, first, second in self.pointed:
            if first in self.forward or second in self.backward:
                self.same(path, "object pointed at", self.forward.get(first), second)

    def match(self, path, x, y):
        """Record that y is the copy of x. True the first time."""
        first, second = address(x), address(y)
        is_new = first not in self.forward
        is_one_to_one = (
            self.forward.setdefault(first, second) == second
            and self.backward.setdefault(second, first) == first
        )
        self.same(path, "shared with the same names", True, is_one_to_one)
        return is_new

    def members(self, path, x, y):
        tracked = [group.get_create_plist().get_link_creation_order() for group in (x, y)]
        self.same(path, "link order tracking", *tracked)

        def below(name):
            return f"{path.rstrip('/')}/{name.decode('utf-8', 'surrogateescape')}"

        def names(group, by_creation):
            found = []
            index = h5py.h5.INDEX_CRT_ORDER if by_creation else h5py.h5.INDEX_NAME
            group.links.iterate(found.append, idx_type=index, order=h5py.h5.ITER_INC)
            return [name for name in found if below(name) not in self.ignore]

        ours, theirs = names(x, tracked[0]), names(y, tracked[1])
        self.same(path, "members", ours, theirs)
        for name in set(ours) & set(theirs):
            infos = x.links.get_info(name), y.links.get_info(name)
            self.same(below(name), "name encoding", infos[0].cset, infos[1].cset)
            if not self.same(below(name), "link kind", infos[0].type, infos[1].type):
                continue
            if infos[0].type == h5l.TYPE_HARD:
                self.same(below(name), "comment", x.get_comment(name), y.get_comment(name))
                yield below(name), h5o.open(x, name), h5o.open(y, name)
            elif infos[0].type in (h5l.TYPE_SOFT, h5l.TYPE_EXTERNAL):
                target = x.links.get_val(name)
                target = self.moved(target) if infos[0].type == h5l.TYPE_SOFT else target
                self.same(below(name), "link target", target, y.links.get_val(name))

    def moved(self, target):
        old, new = (raw(top).rstrip(b"/") + b"/" for top in (self.root, self.copy_root))
        if old == new or not (target + b"/").startswith(old):
            return target
        return (new + target[len(old) :]).rstrip(b"/") or b"/"

    def attributes(self, path, x, y):
        tracked = bool(x.get_create_plist().get_attr_creation_order())

        def names(item):
            found = []
            h5a.iterate(item, lambda n, i: found.append((i.corder * tracked, n, i.cset)), info=True)
            return [row[1:] for row in sorted(found)]

        ours, theirs = names(x), names(y)
        self.same(path, "attributes", ours, theirs)
        for name, _ in set(ours) & set(theirs):
            pair, where = (h5a.open(x, name), h5a.open(y, name)), f"{path} attribute {name!r}"
            if self.frame(where, *pair) and pair[0].shape is not None:
                self.compare(where, *(attempt(lambda i=i: read(i)) for i in pair))

    def frame(self, path, x, y):
        """Compare type and dataspace."""
        types = x.get_type(), y.get_type()
        tied = [t.committed() for t in types]
        if self.same(path, "tie to a named type", *tied) and tied[0]:
            self.pointed.append((path, *map(address, types)))
        return self.same(path, "type", *map(describe, types)) & self.same(
            path, "dataspace", extent(x.get_space()), extent(y.get_space())
        )

    def dataset(self, path, x, y):
        if not self.frame(path, x, y):
            return
        properties = x.get_create_plist()
        if self.storage:
            self.same(path, "storage", layout(x, self.moved), layout(y, lambda target: target))
        is_outside = properties.get_layout() == h5d.VIRTUAL or properties.get_external_count()
        if not self.values or x.shape is None or 0 in x.shape or (is_outside and self.storage):
            return
        blocks = [tuple(slice(0, size) for size in x.shape)]
        if properties.get_layout() == h5d.CHUNKED:
            origins, edges = written(x), properties.get_chunk()
            if self.storage and self.same(path, "written chunks", origins, written(y)):
                self.raw_chunks(path, x, y, origins)
            if math.prod(x.shape) > 1 << 24:
                blocks = [
                    tuple(slice(a, min(a + n, size)) for a, n, size in zip(at, edges, x.shape))  # noqa: B905
                    for at in origins
                ]
        for block in blocks:
            self.compare(path, *(attempt(lambda i=i, b=block: read(i, b)) for i in (x, y)))

    def raw_chunks(self, path, x, y, origins):
        if not is_indirect(x.get_type()):
            for at in origins:
                self.same(path, f"chunk {at}", x.read_direct_chunk(at), y.read_direct_chunk(at))

    def compare(self, path, x, y):
        if isinstance(x, h5r.Reference) and isinstance(y, h5r.Reference):
            self.reference(path, x, y)
        elif not isinstance(x, np.ndarray | np.void) or type(x) is not type(y):
            self.same(path, "value", x, y)
        elif not self.same(path, "shape of value", x.shape, y.shape):
            return
        elif x.dtype.names:
            for name in x.dtype.names:
                self.compare(path, np.asarray(x[name]), np.asarray(y[name]))
        elif x.dtype.hasobject:
            for first, second in zip(x.flat, y.flat, strict=True):
                self.compare(path, first, second)
        else:
            self.same(path, "values", x.tobytes(), y.tobytes())

    def reference(self, path, x, y):
        ends = [
            attempt(lambda r=r, f=f: h5r.dereference(r, f.id))
            for r, f in ((x, self.a), (y, self.b))
        ]
        if not ends[0] or isinstance(ends[0], str):
            self.same(path, "null reference", False, bool(y))
        elif self.same(path, "reference resolves", True, bool(ends[1]) and ends[1] != "unreadable"):
            self.pointed.append((path, *map(address, ends)))
            if isinstance(x, h5r.RegionReference):
                spaces = h5r.get_region(x, self.a.id), h5r.get_region(y, self.b.id)
                self.same(path, "region", *map(selection, spaces))


def read(item, block=()):
    """Stored bytes where they stand alone; else h5py's objects."""
    type_id = item.get_type()
    if is_indirect(type_id):
        dtype, memory_type = type_id.dtype, h5t.py_create(type_id.dtype)
    else:
        dtype, memory_type = np.dtype((np.uint8, (type_id.get_size(),))), type_id
    if isinstance(item, h5a.AttrID):
        values = np.zeros(item.shape, dtype)
        item.read(values, mtype=memory_type)
        return values
    shape = tuple(axis.stop - axis.start for axis in block)
    values, space = np.zeros(shape, dtype), item.get_space()
    if block:
        space.select_hyperslab(tuple(axis.start for axis in block), shape)
    item.read(h5s.create_simple(shape) if block else h5s.ALL, space, values, mtype=memory_type)
    return values


def is_indirect(type_id):
    text = repr(describe(type_id))
    return "variable" in text or "TypeReferenceID" in text or "TypeVlenID" in text


def describe(t):
    facts = [type(t).__name__, t.get_size()]
    if isinstance(t, h5t.TypeCompoundID):
        for i in range(t.get_nmembers()):
            facts.append(
                (t.get_member_name(i), t.get_member_offset(i), describe(t.get_member_type(i)))
            )
    elif isinstance(t, h5t.TypeEnumID):
        members = [(t.get_member_name(i), t.get_member_value(i)) for i in range(t.get_nmembers())]
        facts += [describe(t.get_super()), sorted(members)]
    elif isinstance(t, h5t.TypeArrayID):
        facts += [t.get_array_dims(), describe(t.get_super())]
    elif isinstance(t, h5t.TypeVlenID):
        facts.append(describe(t.get_super()))
    elif isinstance(t, h5t.TypeStringID):
        facts += [t.get_cset(), t.get_strpad(), "variable" if t.is_variable_str() else "fixed"]
    elif not isinstance(t, h5t.TypeReferenceID):
        asked = ["order", "precision", "offset", "pad", "sign", "fields", "ebias", "norm", "tag"]
        facts += [getattr(t, f"get_{name}")() for name in asked if hasattr(t, f"get_{name}")]
    return facts


def extent(space):
    kind = space.get_simple_extent_type()
    return kind, space.shape, space.get_simple_extent_dims(True) if kind == h5s.SIMPLE else None


def selection(space):
    kind = space.get_select_type()
    if kind == h5s.SEL_POINTS:
        return space.get_select_elem_pointlist().tolist()
    if kind != h5s.SEL_HYPERSLABS:
        return kind
    if space.is_regular_hyperslab() and h5s.UNLIMITED in itertools.chain(
        *space.get_regular_hyperslab()
    ):
        return space.get_regular_hyperslab()
    return space.get_select_hyper_blocklist().tolist()


def written(dataset):
    found = []
    dataset.chunk_iter(lambda chunk: found.append(chunk.chunk_offset))
    return sorted(found)


def layout(dataset, moved):
    p = dataset.get_create_plist()
    facts = {
        "layout": p.get_layout(),
        "chunks": p.get_chunk() if p.get_layout() == h5d.CHUNKED else None,
        "filters": [attempt(lambda i=i: p.get_filter(i)[:3]) for i in range(p.get_nfilters())],
        "fill time": p.get_fill_time(),
        "fill defined": p.fill_value_defined(),
        "external": [p.get_external(i) for i in range(p.get_external_count())],
    }
    if p.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED:
        with contextlib.suppress(*FAILURES):
            if not dataset.dtype.hasobject or dataset.get_type().get_class() == h5t.STRING:
                facts["fill"] = repr(h5py.Dataset(dataset).fillvalue)
    if p.get_layout() == h5d.VIRTUAL:
        facts["mappings"] = [mapping(p, i, moved) for i in range(p.get_virtual_count())]
    else:
        facts["allocated"] = dataset.get_storage_size() > 0
    return facts


def mapping(p, i, moved):
    file, name = p.get_virtual_filename(i), raw(p.get_virtual_dsetname(i))
    spaces = p.get_virtual_vspace(i), p.get_virtual_srcspace(i)
    return file, moved(name) if file == "." else name, *map(selection, spaces)
