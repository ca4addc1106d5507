import numpy as np

from cdm_engine.verdicts import VERDICTS, judge


def told(mastery, order, is_tested=True, is_misfit=False, is_clear=True):
    verdicts = judge(
        np.array([mastery]),
        np.broadcast_to(is_tested, (1, len(mastery))),
        np.array([is_misfit]),
        np.array(order, int),
        is_clear,
    )
    return [VERDICTS[band] for band in verdicts.band[0]], verdicts.next_attribute.item()


def test_the_next_skill_is_the_first_likely_gap_in_the_order_of_learning():
    assert told([0.1, 0.6, 0.9, 0.2], [2, 1, 3, 0]) == (
        ["non-mastery", "partial", "mastery", "non-mastery"],
        3,
    )


def test_without_a_likely_gap_it_is_the_first_that_is_not_clear():
    assert told([0.65, 0.6, 0.9], [2, 0, 1])[1] == 0
    assert told([0.8, 0.9], [0, 1])[1] == -1


def test_an_undetermined_or_untested_skill_gets_no_verdict_and_is_never_next():
    bands = ["undetermined", "not_tested", "non-mastery"]
    assert told([0.01, 0.01, 0.2], [1, 2], is_tested=[True, False, True]) == (bands, 2)
    assert told([0.01, 0.99], []) == (["undetermined"] * 2, -1)


def test_a_misfit_gets_no_verdict_and_no_advice():
    assert told([0.01, 0.99], [0, 1], is_misfit=True) == (["undetermined"] * 2, -1)


def test_without_a_clear_order_a_skill_comes_next_only_if_it_has_no_rival():
    for order in ([0, 1, 2], [2, 1, 0]):
        students = ([0.1, 0.2, 0.9], [0.4, 0.2, 0.9], [0.9, 0.9, 0.6], [0.5, 0.9, 0.6])
        assert [told(own, order, is_clear=False)[1] for own in students] == [-1, 1, 2, -1]
