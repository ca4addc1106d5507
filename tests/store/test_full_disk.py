import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]
ON_A_SMALL_DISK = 'mount -t tmpfs -o size=16m none "$1" && exec "$0" -m tests.store.filling "$1" "$2"'


def test_a_full_disk_at_any_stage_is_a_message_and_loses_nothing(tmp_path):
    if (
        not shutil.which("unshare")
        or subprocess.run([*PRIVATE_MOUNTS, "true"], capture_output=True).returncode
    ):
        pytest.skip("this account cannot mount a small file system")
    (tmp_path / "disk").mkdir()
    command = [*PRIVATE_MOUNTS, "sh", "-c", ON_A_SMALL_DISK, sys.executable, tmp_path / "disk", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    messages = json.loads(done.stdout)
    assert all("No space left on device" in message for message in messages), messages
    assert any("catalog" in message for message in messages)  # so the last stage was reached
    assert not all("catalog" in message for message in messages)
