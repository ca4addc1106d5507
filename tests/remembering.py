"""Great Expectations is most of a small ingest's time, and many tests validate the same profiles."""

import json
from contextlib import contextmanager

import pytest

from expectations import validator


@contextmanager
def remembering_validations():
    """A profile that was validated in this process against the same expectations gets the same result."""
    done, validate = {}, validator._validate

    def remembered(name, profile, expectations):
        if (key := repr((name, profile.schema, profile.to_pydict(), expectations))) not in done:
            done[key] = json.dumps(validate(name, profile, expectations))
        return tuple(json.loads(done[key]))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(validator, "_validate", remembered)
        yield
