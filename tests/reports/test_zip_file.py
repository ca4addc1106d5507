from io import BytesIO
from zipfile import ZipFile

import pytest

from tasks.reports.pages import zip_file


def read_back(members):
    zip_file.write_zip(file := BytesIO(), members.items())
    with ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}  # which checks each CRC


@pytest.mark.parametrize("count", [0, 3, 70_000])
def test_zipfile_reads_back_every_member(count):
    members = {f"学生-{n}.html": b"<p>%d</p>" % n * (n % 5) for n in range(count)}
    assert read_back(members) == members


def test_members_beyond_four_gigabytes_are_found(monkeypatch):
    monkeypatch.setattr(zip_file, "FULL_OFFSET", 100)
    members = {f"{n}.html": bytes(range(n)) for n in range(20)}
    assert read_back(members) == members
