"""Many tests draw the same chains. Each is drawn once."""

import pickle
import shutil
from operator import attrgetter
from unittest import mock

from cdm_engine.inference import graded_sampling, sampling
from cdm_engine.linking import anchors
from tasks.runtime.jobs import Job
from warehouse.files import replacing

CHAINS = ("draw_posterior", "draw_graded_posterior", "fit_one_ability")


def remembering_anchors():
    """The skills that the same answers to some anchors show are fitted only once in this process."""
    posteriors, fit = {}, anchors.fit_posterior
    answers = attrgetter("items", "answers", "weights", "categories", "passages")

    def remembered(patterns, qmatrix, **options):
        key = pickle.dumps((_lengths(), answers(patterns), qmatrix.entries, options))
        if key not in posteriors:
            posteriors[key] = fit(patterns, qmatrix, **options)
        return posteriors[key]

    return mock.patch.object(anchors, "fit_posterior", remembered)


def remembering_chains(folder):
    """A chain that any test has drawn for the same inputs is put into this warehouse's cache of steps."""
    folder.mkdir(exist_ok=True)
    perform = Job.perform

    def remembered(job):
        if job.step.name not in CHAINS or not job.cached or job.is_reused:
            return perform(job)
        shared = folder / f"{_lengths()}-{job.cached.name}"
        _copy(shared, job.cached)
        digests = perform(job)
        _copy(job.cached, shared)
        return digests

    return mock.patch.object(Job, "perform", remembered)


def _lengths():
    """These tell a brief chain from a full one."""
    return f"{sampling.FEWEST_STEPS}-{graded_sampling.STEPS}-{graded_sampling.WORK}"


def _copy(source, target):
    if source.exists() and not target.exists():
        with replacing(target) as partial:
            shutil.copyfile(source, partial)
