"""Each group's mastery and dominant path, where the answers determine any attribute."""

from collections.abc import Iterator

import numpy as np

from cdm_engine import Posterior
from cdm_engine.arrays import FloatArray
from cdm_engine.data.states import combinations_held
from cdm_engine.groups import GroupMastery, Rounding, group_mastery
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
    tracer = _Paths(posterior, network)
    for grouping in groupings if posterior.is_determined.any() else ():
        groups = [each._replace(rows=patterns.index[each.rows]) for each in grouping.shown.values()]
        for name, found in zip(
            grouping.shown, group_mastery(patterns, posterior, groups, progress), strict=True
        ):
            label, rounding = grouping.label(name), grouping.rounding[name]
            mastery += [label | row for row in _mastery(posterior, found, rounding)]
            paths += [label | row for row in tracer.rows(found.shares, rounding)]
    yield GROUP_MASTERY, mastery
    yield GROUP_PATHS, paths


def _mastery(posterior: Posterior, found: GroupMastery, rounding: Rounding) -> Iterator[Row]:
    figures = np.clip(
        [rounding.estimate(*own) for own in np.transpose(found.mastery).tolist()], 0, 1
    ).tolist()
    names, known = posterior.fit.qmatrix.attributes, posterior.is_determined.tolist()
    errors = map(rounding.error, found.sampling_error.tolist())
    for name, own, is_determined, error in zip(names, figures, known, errors, strict=True):
        row = dict(zip(("mastery", "mastery_low", "mastery_high"), own, strict=True))
        yield row | {"attribute": name, "is_determined": is_determined, "sampling_error": error}


class _Paths:
    """Traces dominant paths. States that differ only in undetermined attributes count as one."""

    def __init__(self, posterior: Posterior, network: Network) -> None:
        self.lattice, self.known = network.lattice, posterior.is_determined.tolist()
        self.names, states = posterior.fit.qmatrix.attributes, network.lattice.states
        self.merged = combinations_held(states[:, posterior.is_determined])
        self.digits = np.where(posterior.is_determined, np.where(states, "1", "0"), "-")

    def rows(self, shares: FloatArray, rounding: Rounding) -> Iterator[Row]:
        shares = np.append(shares, np.zeros(len(self.merged) - len(shares)))  # a bridging state has nobody
        route = self.lattice.heaviest(shares)
        totals = np.bincount(self.merged, shares)[self.merged[route]].tolist()
        steps = zip(
            [None, *self.lattice.gained(route).tolist()], self.digits[route].tolist(), totals, strict=True
        )
        for number, (k, digits, share) in enumerate(
            each for each in steps if each[0] is None or self.known[each[0]]
        ):
            name = None if k is None else self.names[k]
            yield {
                "step": number,
                "state": "".join(digits),
                "attribute": name,
                "share": rounding.value(share),
            }
