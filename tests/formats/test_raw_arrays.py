import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h5studio.core import regions
from h5studio.core.errors import ReadError
from h5studio.files.location import FileSpan
from h5studio.files.spans import Checked, DamageError, Inflated, Span
from h5studio.formats.raw_arrays import read_array


class Counting(Span):
    def __init__(self, raw):
        self.raw, self.size, self.bytes_read = raw, len(raw), 0

    def read_runs(self, offsets, length, out):
        out[:] = b"".join(self.raw[offset : offset + length] for offset in offsets)
        self.bytes_read += len(out)


NUMBERS = np.arange(1 << 22, dtype="<i4")
RAW = NUMBERS.tobytes()


@settings(max_examples=150)
@given(st.data())
def test_any_region_equals_numpy(data):
    shapes = [(), (0, 3), (1 << 22,), (2048, 2048), (4, 1 << 20), (5, 7, 3, 2), (40, 50, 1500)]
    shape, fortran = data.draw(st.sampled_from(shapes)), data.draw(st.booleans())
    array = NUMBERS[: int(np.prod(shape))].reshape(shape, order="F" if fortran else "C")
    region, _ = regions.resolve(tuple(data.draw(st.slices(size)) for size in shape), shape)
    values = read_array(Counting(RAW), shape, array.dtype, region, fortran=fortran)
    assert np.array_equal(values, array[regions.as_slices(region)])


@pytest.mark.parametrize("selection", [np.s_[7], np.s_[:, 5], np.s_[::64, :4]])
def test_a_slice_reads_only_itself(selection):
    span, shape = Counting(RAW), (2048, 2048)
    checked = Checked(span, zlib.crc32, zlib.crc32(RAW))
    values = read_array(checked, shape, NUMBERS.dtype, regions.resolve(selection, shape)[0])
    assert span.bytes_read == values.nbytes


def test_reading_in_order_verifies_at_no_extra_cost():
    span = Counting(RAW)
    assert b"".join(Checked(span, zlib.crc32, zlib.crc32(RAW)).blocks()) == RAW
    assert span.bytes_read == len(RAW)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 1, 0, 2)])
def test_whoever_reads_everything_learns_of_a_fault(order):
    checked, quarter = Checked(Counting(RAW), zlib.crc32, 1), len(RAW) // 4
    for number in order[:-1]:
        checked.read(number * quarter, quarter)
    with pytest.raises(DamageError, match="checksum"):
        checked.read(order[-1] * quarter, quarter)


def test_a_deflated_span_is_not_decoded_from_its_start_again():
    packed = Counting(zlib.compress(RAW, 1, wbits=-15))
    span = Inflated(packed, len(RAW))
    assert span.read(len(RAW) - 8) == RAW[-8:]
    packed.bytes_read = 0
    assert span.read(13_000_001, 300_000) == RAW[13_000_001:13_300_001]
    assert packed.bytes_read < packed.size / 4


def test_a_replaced_file_is_not_read_at_the_old_offsets(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    span = FileSpan(tmp_path / "a")
    (tmp_path / "a").write_bytes(b"newer")
    with pytest.raises(ReadError, match="has changed"):
        span.read()
