"""Numbers wider than any NumPy type, such as 128-bit integers and quadruple precision."""

from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction
from itertools import count
from typing import Any, Literal

from h5py import h5t

_MAX_EXPONENT_BITS = 20  # octuple precision has 19


def integers(stored: Any) -> Callable[[bytes], int]:
    order, offset, bits = _order(stored), stored.get_offset(), stored.get_precision()
    is_signed = stored.get_sign() == h5t.SGN_2

    def convert(raw: bytes) -> int:
        value = _field(int.from_bytes(raw, order), offset, bits)
        return value - (1 << bits) if is_signed and value >> (bits - 1) else value

    return convert


def floats(stored: Any) -> Callable[[bytes], Decimal | bytes]:
    """Each value as the shortest decimal that rounds back to it."""
    order, bias = _order(stored), stored.get_ebias()
    sign_at, exponent_at, exponent_bits, mantissa_at, mantissa_bits = stored.get_fields()
    is_implied = stored.get_norm() == h5t.NORM_IMPLIED
    fraction_bits = mantissa_bits - (not is_implied)
    if max(exponent_bits, bias.bit_length()) > _MAX_EXPONENT_BITS:
        return bytes

    def convert(raw: bytes) -> Decimal:
        bits = int.from_bytes(raw, order)
        exponent = _field(bits, exponent_at, exponent_bits)
        mantissa = _field(bits, mantissa_at, mantissa_bits)
        if exponent == (1 << exponent_bits) - 1:
            size = Decimal("NaN" if _field(mantissa, 0, fraction_bits) else "Infinity")
        else:
            mantissa |= (is_implied and exponent > 0) << fraction_bits
            size = _shortest(mantissa, Fraction(2) ** (max(exponent, 1) - bias - fraction_bits))
        return size.copy_negate() if _field(bits, sign_at, 1) else size

    return convert


def _shortest(mantissa: int, unit: Fraction) -> Decimal:
    exact = mantissa * unit
    # Below a power of two the neighbour is half as far away.
    slack = unit / (2 if mantissa & (mantissa - 1) else 4)
    top, bottom = Decimal(exact.numerator), Decimal(exact.denominator)
    guesses = (Context(prec=digits).divide(top, bottom) for digits in count(1))
    return next(guess for guess in guesses if abs(Fraction(guess) - exact) < slack)


def _order(stored: Any) -> Literal["big", "little"]:
    return "big" if stored.get_order() == h5t.ORDER_BE else "little"


def _field(bits: int, offset: int, width: int) -> int:
    return bits >> offset & (1 << width) - 1
