"""Opens inputs: decompresses gzip, removes a byte-order mark, and names the file in every error."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import BinaryIO

from isal import igzip, isal_zlib

from merges.engine.exceptions import MergeError
from merges.engine.inputs import InputFile

HEAD_BYTES = 1 << 16
MAX_LINE_LENGTH = 32 << 20
_UNSUPPORTED_SIGNATURES = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "UTF-16 text. Save it as UTF-8",
    (b"PK\x03\x04",): "a zip archive or a spreadsheet. Give plain or gzip text",
    (
        b"BZh91AY",
        b"\xfd7zXZ\0",
        b"\x28\xb5\x2f\xfd",
    ): "compressed with bzip2, xz or zstd. Give plain or gzip text",
}


class _PeekableStream(io.RawIOBase):
    """Exposes the first bytes of a non-seekable stream as `head`, without consuming them."""

    def __init__(self, stream: BinaryIO | igzip.IGzipFile, on_read: Callable[[int], None]) -> None:
        self._stream, self._on_read = stream, on_read
        self.head = b""
        while len(self.head) < HEAD_BYTES and (data := stream.read(HEAD_BYTES)):
            self.head += data
        on_read(len(self.head))

    def read(self, size: int = -1) -> bytes:
        if self.head:
            data, self.head = self.head[:size], self.head[size:]
            return data
        data = self._stream.read(size)
        self._on_read(len(data))
        return data

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class InputReader:
    """The text of one input. `head` is its first `HEAD_BYTES` or more, which `read` also returns."""

    def __init__(self, file: InputFile, on_read: Callable[[int], None] = lambda size: None) -> None:
        self.name = file.name
        with self._translate_errors():
            self._file = file.open()
            try:
                self._stream = _PeekableStream(self._file, on_read)
                is_compressed = self._stream.head.startswith(b"\x1f\x8b")
                if is_compressed:
                    self._stream = _PeekableStream(
                        igzip.IGzipFile(fileobj=self._stream, mode="rb"), lambda size: None
                    )
                self._require_text()
            except BaseException:
                self.close()
                raise
        self.head = self._stream.head.removeprefix(codecs.BOM_UTF8)
        # Set only if the file contains exactly the bytes that `read` returns, so that it can be reread.
        self.path = None if is_compressed or self.head != self._stream.head else file.path
        self._stream.head = self.head

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes. The result is empty only at the end of the file."""
        with self._translate_errors():
            return self._stream.read(size)

    def close(self) -> None:
        self._file.close()

    def _require_text(self) -> None:
        for signatures, description in _UNSUPPORTED_SIGNATURES.items():
            if self._stream.head.startswith(signatures):
                raise MergeError(f"{self.name} is {description}.")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except EOFError:
            raise MergeError(f"{self.name} is truncated: its gzip data ends early.") from None
        except (igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise MergeError(f"{self.name} is corrupt: its gzip data is invalid ({error}).") from None
        except OSError as error:
            raise MergeError(f"cannot read {self.name}: {error.strerror or error}.") from None


def iterate_text_blocks(file: InputFile) -> Iterator[bytes]:
    """Yield an auxiliary file, such as the query FASTA, in blocks of complete lines."""
    with closing(InputReader(file)) as reader:
        remainder = b""
        while data := reader.read(1 << 20):
            lines, newline, remainder = (remainder + data).rpartition(b"\n")
            if len(remainder) > MAX_LINE_LENGTH:
                raise MergeError(f"{file.name} has a line of more than {MAX_LINE_LENGTH >> 20} MB.")
            yield lines + newline
        yield remainder
