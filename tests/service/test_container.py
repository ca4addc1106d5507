"""What the Dockerfile installs. No test builds it."""

import re
import tomllib
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def test_the_image_gets_the_locked_versions_and_no_development_tools():
    (install,) = re.findall(r"pip install .*", (ROOT / "deploy" / "Dockerfile").read_text())
    (extra,) = re.findall(r"--constraint /source/requirements.lock '/source\[(\w+)\]'$", install)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [*map(Requirement, project["dependencies"] + project["optional-dependencies"][extra])]
    seen = set()
    for each in wanted:
        for chosen in {(canonicalize_name(each.name), name) for name in ("", *each.extras)} - seen:
            seen.add(chosen)
            needs = map(Requirement, requires(each.name) or ())
            wanted += [
                need for need in needs if not need.marker or need.marker.evaluate({"extra": chosen[1]})
            ]
    installed = {name for name, _ in seen}
    assert "distributed" in installed
    assert installed <= set(re.findall(r"(?m)^(\S+)==", (ROOT / "requirements.lock").read_text()))
    needed = {"psutil", "websockets"}  # by Dask and by Prefect
    assert installed & set(project["optional-dependencies"]["dev"]) == needed
