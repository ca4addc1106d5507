"""Writes a ZIP file (PKWARE's APPNOTE, section 4.3) whose members are deflated by ISA-L.

The students' reports take three times as long to pack with zlib at its fastest level. `zipfile` has no public
way to use another compressor, or to add a member that is already compressed.
"""

from collections.abc import Iterable
from struct import pack
from time import localtime
from typing import BinaryIO

from isal import isal_zlib

VERSION, UTF8_NAMES, DEFLATED = 45, 0x800, 8  # 4.5 is the version of the format that brought ZIP64
# A count or an offset of this much or more does not fit its field, and is given by a ZIP64 record.
FULL_COUNT, FULL_OFFSET = 0xFFFF, 0xFFFF_FFFF


def write_zip(file: BinaryIO, members: Iterable[tuple[str, bytes]]) -> None:
    """`members` gives each one's name and content. The archive may be of any size, but no member of 4 GB."""
    year, month, day, hour, minute, second = localtime()[:6]
    modified = hour << 11 | minute << 5 | second // 2, max(year - 1980, 0) << 9 | month << 5 | day
    directory = []
    for name, content in members:
        label, offset = name.encode(), file.tell()
        packed = isal_zlib.compress(content, 1, wbits=-isal_zlib.MAX_WBITS)
        sizes = isal_zlib.crc32(content), len(packed), len(content), len(label)
        version = VERSION if offset >= FULL_OFFSET else 20  # 2.0 is enough for deflating
        header = pack("<5H3IH", version, UTF8_NAMES, DEFLATED, *modified, *sizes)
        file.write(b"PK\3\4" + header + pack("<H", 0) + label + packed)
        directory.append(_directory_entry(header, label, offset))
    start = file.tell()
    file.writelines(directory)
    file.write(_end_records(len(directory), start, file.tell()))


def _directory_entry(header: bytes, label: bytes, offset: int) -> bytes:
    """The member is marked as a Unix file that only its owner may read, as `zipfile` would mark it."""
    extra = pack("<HHQ", 1, 8, offset) if offset >= FULL_OFFSET else b""
    rest = pack("<4H2I", len(extra), 0, 0, 0, 0o600 << 16, 0xFFFF_FFFF if extra else offset)
    return b"PK\1\2" + pack("<BB", VERSION, 3) + header + rest + label + extra


def _end_records(count: int, start: int, end: int) -> bytes:
    """`start` and `end` are the offsets of the central directory."""
    if count < FULL_COUNT and end < FULL_OFFSET:
        return b"PK\5\6" + pack("<4H2IH", 0, 0, count, count, end - start, start, 0)
    record = b"PK\6\6" + pack("<Q2H2I4Q", 44, VERSION, VERSION, 0, 0, count, count, end - start, start)
    locator = b"PK\6\7" + pack("<IQI", 0, end, 1)
    return record + locator + b"PK\5\6" + pack("<4H2IH", 0, 0, 0xFFFF, 0xFFFF, 0xFFFF_FFFF, 0xFFFF_FFFF, 0)
