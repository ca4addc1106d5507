import pytest

from tasks.study import Study
from warehouse.errors import Refusal

STUDY = """
[attributes.a3]
name = "Inference"
description = "Reads between the lines."
standard_level = 1

[attributes.A1]
standard_level = 2

[pathways]
counts = "map"
coverage = 0.8
irt_per_pathway = true

[levels]
cuts = [-0.7, 0.7]
names = ["Low", "Middle", "High"]
descriptors = ["Starts.", "Grows.", "Infers."]
"""


@pytest.fixture(scope="module")
def configured(new_board, small_exam, tmp_path_factory):
    study = tmp_path_factory.mktemp("study") / "study.toml"
    study.write_text(STUDY)
    board = new_board()
    board.ingest(small_exam(), study=study)
    return board


def test_the_planted_order_is_the_dominant_path_with_rising_ability(published):
    path = published.sql("from dominant_path")
    assert path["state"].to_list() == ["000", "100", "110", "111"]
    assert path["theta"].is_sorted()
    assert path["support"].to_list() == [None, 1, 1, 1]
    edges = published.sql("select attribute from pathway_edges where is_dominant order by from_state")
    assert edges["attribute"].to_list() == ["A1", "A2", "A3"]
    assert published.sql("select count(*), bool_and(agrees) from split_half").row(0) == (8, True)


def test_the_views_count_the_same_students(configured):
    for query, name in (("level", "students"), ("ability_level", "ability_students")):
        counted = configured.sql(
            f"select count(*) as n from knowledge_states group by {query} order by {query}"
        )
        assert counted["n"].to_list() == configured.sql("from levels")[name].to_list()
    assert configured.sql("from progression_levels")["cluster_students"].sum() == 600
    for view in ("score_spread", "score_states"):
        assert configured.sql(f"from {view}")["students"].sum() == 600


def test_a_student_in_a_rare_state_keeps_it_and_takes_the_level_of_a_frequent_one(configured):
    students = configured.sql(
        """select k.state, cluster, k.level = p.level as same,
                  k.state in (select state from progression_levels) as frequent
           from knowledge_states k left join progression_levels p on p.state = k.cluster"""
    )
    assert students["same"].all(ignore_nulls=False)
    assert (students["state"] == students["cluster"]).equals(students["frequent"])
    assert not students["frequent"].all()


def test_ability_level_puts_a_students_own_theta_against_the_cuts(configured):
    query = "from knowledge_states where ability_level <> 1 + (theta >= -0.7)::int + (theta >= 0.7)::int"
    assert configured.sql(query).is_empty()


def test_map_counting_counts_each_student_in_their_own_state(configured):
    stored = configured.sql("select state, students, theta from dominant_path order by state")
    counted = configured.sql(
        "select state, count(*) as n, avg(theta) as theta from knowledge_states "
        "semi join dominant_path using (state) group by state order by state"
    )
    assert stored["students"].to_list() == counted["n"].to_list()
    assert stored["theta"].to_list() == pytest.approx(counted["theta"].to_list())


def test_names_and_standards_come_from_the_study_file(configured):
    assert configured.sql("select name, descriptor, attributes from levels").rows() == [
        ("Low", "Starts.", None),
        ("Middle", "Grows.", "A1, A2"),
        ("High", "Infers.", "A3"),
    ]
    assert configured.sql("from attributes")["name"].to_list() == ["A1", "A2", "Inference"]
    assert configured.sql("from attribute_levels")["differs"].to_list() == [False, None, True]
    assert configured.sql("from findings where code = 'levels.differs'")["message"].to_list() == [
        "Students gain Inference at level 3; the standard has it at 1."
    ]


def test_each_student_is_told_what_to_learn_next(published):
    advice = published.sql("select distinct state, next_attribute, splinter_skills from knowledge_states")
    assert {("100", "A2", None), ("001", "A1", "A3"), ("111", None, None)} <= set(advice.rows())


def test_a_2pl_per_pathway_comes_only_on_request(configured, published):
    assert configured.sql("from pathway_items where pathway = 1").height == 12
    assert configured.sql("from pathway_abilities where pathway = 1 order by step")["theta"].is_sorted()
    assert published.sql("from pathway_items").is_empty()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[levels]\ncuts = [0.5, -0.2]", "higher than the one before"),
        ("[levels]\ncuts = [nan]", "finite"),
        ('[levels]\ncuts = [0]\nnames = ["a", "b", "c"]', "one cut fewer than levels"),
        ("[pathways]\ncoverage = 97", "coverage"),
    ],
)
def test_impossible_settings_are_refused(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(Refusal, match=message):
        Study.load(tmp_path / "study.toml")
