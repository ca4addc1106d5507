import errno
import os

import duckdb
import pytest

from tasks.runtime import faults
from tasks.runtime.faults import TransientFault, explained, is_transient
from warehouse.errors import Fault, Refusal

STALE = OSError(errno.ESTALE, os.strerror(errno.ESTALE))


def raised(fault, during=None):
    try:
        try:
            raise during or fault
        except Exception:
            raise fault from None
    except Exception as caught:
        return caught


@pytest.mark.parametrize(
    "fault",
    [
        STALE,
        TimeoutError(),
        ConnectionResetError(errno.ECONNRESET, "Reset"),
        duckdb.IOException('IO Error: Could not set lock on file "pupil-1"'),
        duckdb.InvalidInputException(f"Could not read from pupil-1: {os.strerror(errno.EIO)}"),
        OSError(f"{os.strerror(errno.EIO)} (os error 5)"),
        raised(Refusal("2024.xlsx is damaged."), during=STALE),
        raised(ValueError("pupil-1"), during=TimeoutError()),
    ],
)
def test_a_hiccup_is_retried_and_not_called_damage_however_it_is_wrapped(fault):
    refusal = explained(fault)
    assert isinstance(refusal, TransientFault)
    assert is_transient(refusal)
    assert "pupil" not in str(refusal)
    assert "damaged" not in str(refusal)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (OSError(errno.ENOSPC, "Full"), os.strerror(errno.ENOSPC)),
        (duckdb.IOException(f"Could not write pupil-1: {os.strerror(errno.ENOSPC)}"), "No space"),
        (PermissionError(errno.EACCES, "Denied", "/data/2024.csv"), "(/data/2024.csv)"),
        (duckdb.IOException("IO Error: No files found that match the pattern"), "a fault of its own"),
        (ValueError("pupil-1"), "ValueError"),
    ],
)
def test_a_lasting_fault_is_named_and_is_not_held_against_the_input(fault, said):
    refusal = explained(raised(fault))
    assert isinstance(refusal, Fault)
    assert not is_transient(refusal)
    assert said in str(refusal)
    assert "pupil" not in str(refusal)


def test_bad_data_is_not_retried_whatever_it_says():
    assert not is_transient(explained(Refusal(f"There is no column {os.strerror(errno.EIO)}.")))


def test_options_become_fields_except_in_a_command():
    token = faults.options.set({"key": "the `key` field"})
    text = faults.respelled("Add --key FILE, not --keys. See `cogpath validate --key k`.")
    faults.options.reset(token)
    assert text == "Add the `key` field, not --keys. See `cogpath validate --key k`."
