"""Universal Binary JSON as XGBoost uses it, with typed arrays as NumPy arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np

_NUMBERS: dict[bytes, np.dtype[Any]] = {
    b"i": np.dtype("i1"),
    b"U": np.dtype("u1"),
    b"I": np.dtype(">i2"),
    b"l": np.dtype(">i4"),
    b"L": np.dtype(">i8"),
    b"d": np.dtype(">f4"),
    b"D": np.dtype(">f8"),
}
_MARKERS = {dtype: marker for marker, dtype in _NUMBERS.items()}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(data: bytes) -> Any:
    """Decode one value."""
    return _Reader(data).value()


def dumps(value: Any) -> bytes:
    """Encode dicts, lists, arrays, text and integers."""
    return b"".join(_pieces(value))


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def value(self) -> Any:
        marker = self._take(1)
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == b"S":
            return self._text()
        if marker == b"[":
            return self._array()
        if marker == b"{":
            return {self._text(): self.value() for _ in self._entries(b"}")}
        return self._numbers(marker, 1).item()

    def _array(self) -> Any:
        if not self._skip(b"$"):
            return [self.value() for _ in self._entries(b"]")]
        marker = self._take(1)
        if not self._skip(b"#"):
            raise ValueError(f"the typed array at byte {self._at} has no count")
        return self._numbers(marker, self._count())

    def _entries(self, end: bytes) -> Iterator[int]:
        if self._skip(b"#"):
            yield from range(self._count())
        else:
            while not self._skip(end):
                yield self._at

    def _text(self) -> str:
        return self._take(self._count()).decode()

    def _count(self) -> int:
        count = self._numbers(self._take(1), 1).item()
        if not isinstance(count, int) or count < 0:
            raise ValueError(f"the length before byte {self._at} is {count}")
        return count

    def _numbers(self, marker: bytes, count: int) -> Any:
        if marker not in _NUMBERS:
            raise ValueError(f"unknown UBJSON type {marker!r} before byte {self._at}")
        return np.frombuffer(self._take(count * _NUMBERS[marker].itemsize), _NUMBERS[marker])

    def _skip(self, marker: bytes) -> bool:
        is_there = self._data.startswith(marker, self._at)
        self._at += is_there
        return is_there

    def _take(self, size: int) -> bytes:
        if self._at + size > len(self._data):
            raise ValueError("the file ends too soon")
        self._at += size
        return self._data[self._at - size : self._at]


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, dict):
        yield b"{"
        for key, entry in value.items():
            yield _text(key)
            yield from _pieces(entry)
        yield b"}"
    elif isinstance(value, list):
        yield b"[#" + _integer(len(value))
        for entry in value:
            yield from _pieces(entry)
    elif isinstance(value, np.ndarray):
        dtype = value.dtype.newbyteorder(">")
        yield b"[$" + _MARKERS[dtype] + b"#" + _integer(len(value)) + value.astype(dtype).tobytes()
    elif isinstance(value, str):
        yield b"S" + _text(value)
    else:
        yield _integer(value)


def _text(text: str) -> bytes:
    encoded = text.encode()
    return _integer(len(encoded)) + encoded


def _integer(number: int) -> bytes:
    """XGBoost reads lengths of 64 bits only."""
    return b"L" + number.to_bytes(8, "big", signed=True)
