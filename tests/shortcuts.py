"""Three shortcuts through an ingest, for the tests that are about something else.

Great Expectations, the catalog and the chains take most of a small ingest's time. Each shortcut is a context
manager. The `published` board takes none.
"""

from contextlib import contextmanager
from unittest import mock

import pytest

from tests.plain_passes import plain_passes
from warehouse import catalog
from warehouse.store import Warehouse

BRIEF_CHAINS = {
    "cdm_engine.inference.sampling.WORK": 1,
    "cdm_engine.inference.sampling.FEWEST_STEPS": 240,
    "cdm_engine.inference.graded_sampling.WORK": 1,
    "cdm_engine.inference.graded_sampling.STEPS": 120,
    "cdm_engine.transitions.discrete.CHAIN_STEPS": 200,
}


@contextmanager
def brief_chains():
    """Chains take about a quarter of their steps, so their Monte Carlo errors are about twice as large."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in BRIEF_CHAINS.items():
            patch.setattr(name, value)
        yield


def no_catalog_file():
    """A change saves the snapshot alone. A command that needs the catalog rebuilds it, as after a kill."""
    return mock.patch.object(catalog, "commit", Warehouse.save)


EVERY_SHORTCUT = (brief_chains, no_catalog_file, plain_passes)
FULL_CHAINS = (no_catalog_file, plain_passes)
