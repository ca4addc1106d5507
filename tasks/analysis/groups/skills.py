"""Each group's mastery and dominant path, where the answers determine any attribute."""

from collections.abc import Iterator

import numpy as np

from cdm_engine import Posterior
from cdm_engine.arrays import FloatArray
from cdm_engine.groups import Rounding, group_mastery
from cdm_engine.inference.intervals import CredibleInterval
from cdm_engine.pathways import Network
from tasks.analysis.groups.membership import Groupings
from tasks.analysis.groups.results import has_groups
from tasks.analysis.models.fits import Diagnosis
from tasks.analysis.pathways.network import PathwayNetwork
from tasks.intake.scores import Pooled
from tasks.runtime.rows import Row
from tasks.runtime.steps import Outputs, ReportProgress, step
from warehouse.schema.groups import GROUP_MASTERY, GROUP_PATHS


@step("Estimating the groups' mastery", GROUP_MASTERY, GROUP_PATHS, when=has_groups)
def diagnose_groups(
    groupings: Groupings,
    patterns: Pooled,
    posterior: Diagnosis,
    network: PathwayNetwork,
    progress: ReportProgress,
) -> Outputs:
    mastery: list[Row] = []
    paths: list[Row] = []
    for grouping in groupings if posterior.is_determined.any() else ():
        groups = [each._replace(rows=patterns.index[each.rows]) for each in grouping.shown.values()]
        for name, found in zip(
            grouping.shown, group_mastery(patterns, posterior, groups, progress), strict=True
        ):
            label, rounding = grouping.label(name), grouping.rounding[name]
            mastery += [label | row for row in _mastery(posterior, found.mastery, rounding)]
            paths += [label | row for row in _path(posterior, network, found.shares, rounding)]
    yield GROUP_MASTERY, mastery
    yield GROUP_PATHS, paths


def _mastery(posterior: Posterior, mastery: CredibleInterval, rounding: Rounding) -> Iterator[Row]:
    figures, known = np.transpose(mastery).tolist(), posterior.is_determined.tolist()
    for name, own, is_determined in zip(posterior.fit.qmatrix.attributes, figures, known, strict=True):
        shown = np.clip(rounding.estimate(*own), 0, 1).tolist()
        row = dict(zip(("mastery", "mastery_low", "mastery_high"), shown, strict=True))
        yield row | {"attribute": name, "is_determined": is_determined}


def _path(posterior: Posterior, network: Network, shares: FloatArray, rounding: Rounding) -> Iterator[Row]:
    """States that differ only in undetermined attributes count as one."""
    lattice, known, names = network.lattice, posterior.is_determined, posterior.fit.qmatrix.attributes
    route = lattice.heaviest(np.pad(shares, (0, len(lattice.states) - len(shares))))
    steps = zip([None, *lattice.gained(route)], lattice.states[route], strict=True)
    for number, (gained, state) in enumerate((k, state) for k, state in steps if k is None or known[k]):
        yield {
            "step": number,
            "state": "".join(np.where(known, np.where(state, "1", "0"), "-")),
            "attribute": None if gained is None else names[gained],
            "share": rounding.value(shares[(posterior.fit.states == state)[:, known].all(axis=1)].sum()),
        }
