"""Builds tar archives, including ones that extraction must reject. Serve one with `Mirror.put_file`."""

import gzip
import io
import random
import tarfile


def create_member(name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for key, value in fields.items():
        setattr(info, key, value)
    return info, content


def create_archive(*members, format=tarfile.GNU_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as tar:
        for info, content in members:
            tar.addfile(info, io.BytesIO(content))
    return gzip.compress(buffer.getvalue(), mtime=0)


def create_decompression_bomb(name="bomb.nsq", mebibytes=256):
    """Gzip members can be concatenated, so this repeats one compressed mebibyte of zeros."""
    header = create_member(name, size=mebibytes << 20)[0].tobuf(tarfile.GNU_FORMAT)
    return gzip.compress(header) + gzip.compress(bytes(1 << 20)) * (mebibytes + 1)


# Each archive has a member with "escaped" in its name.
UNSAFE_ARCHIVES = {
    "parent": create_archive(create_member("../escaped", b"x")),
    "absolute": create_archive(create_member("/nonexistent/escaped", b"x")),
    "subdirectory": create_archive(create_member("sub/escaped", b"x")),
    "backslash": create_archive(create_member("..\\escaped", b"x")),
    "hidden": create_archive(create_member(".escaped", b"x")),
    "symlink": create_archive(create_member("escaped", type=tarfile.SYMTYPE, linkname="../outside")),
    "hardlink": create_archive(create_member("escaped", type=tarfile.LNKTYPE, linkname="../outside")),
    "fifo": create_archive(create_member("escaped", type=tarfile.FIFOTYPE)),
    "directory": create_archive(create_member("escaped", type=tarfile.DIRTYPE)),
    "duplicate": create_archive(create_member("escaped", b"x"), create_member("escaped", b"y")),
    "bomb": create_decompression_bomb("escaped"),
}


def create_padded_archive(members, name, mebibytes):
    """Return a valid archive of `members` and a file `name` of `mebibytes` MiB, compressing only 1 MiB."""
    header = create_member(name, size=mebibytes << 20)[0].tobuf(tarfile.GNU_FORMAT)
    block = random.Random(0).randbytes(1 << 15).ljust(1 << 20, b"\0")
    return gzip.compress(header) + gzip.compress(block) * mebibytes + create_archive(*members)
