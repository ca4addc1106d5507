"""Great Expectations and the chains are most of a small ingest's time, and many tests give them the same."""

import json
import shutil
from contextlib import contextmanager

import pytest

from expectations import validator
from tasks.runtime.jobs import Job
from warehouse.files import replacing

CHAINS = ("draw_posterior", "fit_one_ability")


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


@contextmanager
def remembering_chains(folder):
    """A chain that any test has drawn for the same inputs is put into this warehouse's cache of steps."""
    perform = Job.perform

    def copy(source, target):
        if source.exists() and not target.exists():
            with replacing(target) as partial:
                shutil.copyfile(source, partial)

    def remembered(job):
        if job.step.name not in CHAINS or not job.cached or job.is_reused:
            return perform(job)
        copy(folder / job.cached.name, job.cached)
        digests = perform(job)
        copy(job.cached, folder / job.cached.name)
        return digests

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Job, "perform", remembered)
        yield
