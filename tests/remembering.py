"""Great Expectations and the chains are most of a small ingest's time, and many tests give them the same."""

import json
import pickle
import shutil
from contextlib import contextmanager
from unittest import mock

from cdm_engine.linking import anchors
from expectations import validator
from tasks.runtime.jobs import Job
from warehouse.files import replacing
from warehouse.fingerprints import fingerprint

CHAINS = ("draw_posterior", "draw_graded_posterior", "fit_one_ability")


@contextmanager
def sparing_work(chains):
    """Repeats no validation, and no chain that is in this folder. Nothing waits for the disk either."""
    chains.mkdir(exist_ok=True)
    with remembering_validations(), remembering_chains(chains), remembering_anchors(), mock.patch("os.fsync"):
        yield


@contextmanager
def remembering_validations():
    """Great Expectations applies an expectation to the same values only once in this process.

    Two profiles often agree in most columns. The second is then held only to the expectations of the others.
    """
    documents, results, validate = {}, {}, validator._validate

    def remembered(name, profile, expectations):
        from great_expectations.validator.validator import Validator

        keys = tuple(_all_it_reads(each, name, profile) for each in expectations)
        apply = Validator.graph_validate

        def key(configuration):
            return keys[configuration.meta["place"]]

        def apply_new(self, configurations, **options):
            new = [each for each in configurations if key(each) not in results]
            results.update({key(each.expectation_config): each for each in apply(self, new, **options)})
            return [results[key(each)] for each in configurations]

        if keys not in documents:
            with mock.patch.object(Validator, "graph_validate", apply_new):
                documents[keys] = json.dumps(validate(name, profile, expectations))
        return tuple(json.loads(documents[keys]))

    with mock.patch.object(validator, "_validate", remembered):
        yield


def _all_it_reads(expectation, name, profile):
    """A digest of the expectation, the profile's shape, and the columns that the expectation names."""
    stated = repr(expectation)
    columns = [profile[column].to_pylist() for column in profile.column_names if repr(column) in stated]
    return fingerprint(stated, name, str(profile.schema), len(profile), columns)


def remembering_anchors():
    """The skills that the same answers to some anchors show are fitted only once in this process."""
    posteriors, fit = {}, anchors.fit_posterior

    def remembered(patterns, qmatrix, sampling, **options):
        given = (patterns.items, patterns.answers, patterns.weights, patterns.categories, patterns.passages)
        key = pickle.dumps((given, qmatrix.entries, sampling, options))
        if key not in posteriors:
            posteriors[key] = fit(patterns, qmatrix, sampling=sampling, **options)
        return posteriors[key]

    return mock.patch.object(anchors, "fit_posterior", remembered)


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

    with mock.patch.object(Job, "perform", remembered):
        yield
