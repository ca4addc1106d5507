import polars as pl
import pytest
from scipy.stats import binomtest

from tasks.intake.sample import check_groups
from warehouse.errors import Refusal

GROUP_VIEWS = ("group_mastery", "group_levels", "group_paths", "group_gaps", "item_dif")


@pytest.fixture(scope="module")
def grouped(new_board, small_exam):
    """One school of 4 and one of 12; 20 students with no sex; item01 nearly always right for girls."""
    exam = small_exam(students=1200)
    school = ["tiny"] * 4 + ["small"] * 12 + [f"school {n % 8}" for n in range(1184)]
    sex = pl.Series(["F", "M", "M", "F", "M"] * 236 + [None] * 20)
    rows = pl.read_csv(exam.responses).with_columns(school=pl.Series(school), sex=sex)
    is_helped = (pl.col("sex") == "F") & (pl.int_range(pl.len()) % 7 > 0)
    rows.with_columns(item01=pl.when(is_helped).then(1).otherwise("item01")).write_csv(exam.responses)
    study = exam.responses.with_name("study.toml")
    study.write_text(
        '[responses]\ngroups = ["school", "sex"]\n[models]\ncandidates = ["GDINA"]\n'
        '[groups]\nallow_for = ["sex"]\n'
    )
    board = new_board()
    board.ingest(exam, study=study)
    return board


def test_a_small_school_and_its_complement_have_a_name_and_nothing_else(grouped):
    hidden = grouped.sql("select group_name, students, weight from groups where is_hidden order by 1")
    assert hidden.rows() == [("small", None, None), ("tiny", None, None)]
    for view in GROUP_VIEWS:
        assert grouped.sql(f"from {view} where group_name in ('small', 'tiny')").is_empty()
        assert grouped.sql(f"from {view}").height


def test_students_with_no_value_are_a_group_too(grouped):
    assert grouped.sql("select students from groups where group_name is null").item() == 20


def test_each_shown_group_has_levels_that_add_up_and_a_whole_path(grouped):
    levels = grouped.sql(
        "select sum(share), sum(cohort_share) from group_levels group by grouped_by, group_name"
    )
    assert levels.to_numpy().ravel() == pytest.approx([1] * 22)
    orders = grouped.sql("""
        select string_agg(attribute, ' ' order by step) from group_paths
        where grouped_by = 'school' group by group_name""")
    assert orders.to_series().to_list() == ["A1 A2 A3"] * 8


def test_a_share_has_wilsons_interval_in_its_view_and_in_the_report(grouped, tmp_path):
    rows = grouped.sql("from group_levels join groups using (grouped_by, group_name) where group_name = 'F'")
    grouped.cli("report", "--exam", "small", "--year", 2020, "--out", tmp_path / "cohort.html")
    for share, low, high, size in rows["share", "share_low", "share_high", "students"].rows():
        assert (low, high) == pytest.approx(
            binomtest(round(share * size), size).proportion_ci(method="wilson")
        )
        assert (
            f"{share:.0%}<small>{100 * low:.0f} to {100 * high:.0f}<"
            in (tmp_path / "cohort.html").read_text()
        )


def test_the_item_that_favours_girls_is_flagged(grouped):
    flagged = grouped.sql("select item, group_name, reference_group, dif > 0.1 from item_dif where has_dif")
    assert flagged.rows() == [("item01", "F", "M", True)]
    assert grouped.sql("from findings where subject = 'sex' and contains(message, 'item01')").height == 1


def test_a_column_that_is_not_screened_says_why(grouped):
    why = grouped.sql("select message from findings where code = 'groups.dif_too_small'").item()
    assert "by school" in why


def test_groups_count_the_totals_and_levels_that_their_students_are_told(grouped):
    told = grouped.sql("""
        select avg(total_score), avg((ability_level = 1)::int)
        from knowledge_states join students using (student_id) where sex = 'F'""")
    stored = "select mean_total, share from groups join group_levels using (grouped_by, group_name)"
    assert grouped.sql(f"{stored} where group_name = 'F' and level = 1").row(0) == pytest.approx(told.row(0))


def test_one_ability_gives_groups_their_gap_but_no_mastery_and_no_dif(board, shared_data, tmp_path):
    folder, study = shared_data / "one-ability-sim", tmp_path / "study.toml"
    study.write_text('[responses]\ngroups = ["grp"]\n[models]\ncandidates = ["GDINA"]\nstarts = 1\n')
    board.ingest(folder / "responses.csv", qmatrix=folder / "qmatrix.csv", study=study, report=True)
    assert board.sql("select distinct has_dif, ets_class from item_dif").rows() == [(False, "A")]
    assert board.sql("from group_mastery").is_empty()
    assert board.sql("from group_paths").is_empty()
    gap = board.sql("select max(mean_ability) - min(mean_ability) from groups").item()
    assert gap == pytest.approx(1 / 1.25**0.5, abs=0.05)  # the cohort's variance is 1 + 1/4


def test_czmatura_has_groups_gaps_and_dif_without_a_qmatrix(board, shared_data, tmp_path):
    study = tmp_path / "study.toml"
    study.write_text(
        '[responses]\ngroups = ["school_type", "first_attempt"]\n[groups]\nallow_for = ["school_type"]'
    )
    board.ingest(shared_data / "czmatura" / "responses.csv", study=study)
    assert board.sql("select count(distinct grouped_by) from item_dif").item() == 2
    resitters = board.sql("from group_gaps where group_name = '0' and measure = 'total'").row(0, named=True)
    assert resitters["raw_gap"] < resitters["gap_low"] < resitters["gap_high"] < 0
    assert board.cli("report", "--exam", "small", "--year", 2020, "--out", tmp_path / "a.html").exit_code == 0
    assert "with the same school_type" in (tmp_path / "a.html").read_text()


def test_a_cluster_that_is_no_group_is_refused(staged):
    with pytest.raises(Refusal, match=r"names school. Add that to `groups`"):
        staged(groups={"cluster": "school"}, then=[check_groups])


def test_nine_blank_cells_neither_hide_a_large_group_nor_switch_off_dif(new_board, shared_data, tmp_path):
    folder, board = shared_data / "medical-letters", new_board()
    (study := tmp_path / "study.toml").write_text("responses = { groups = ['gender'] }")
    board.ingest(folder / "responses.csv", key=folder / "key.csv", study=study)
    true = board.sql("""
        select gender, count(*) as n, avg(total_score) as mean from students
        join knowledge_states using (student_id) group by 1 order by n""")
    few, large, largest = true.to_dicts()
    shown = board.sql("from groups where not is_hidden order by students")
    [step] = board.sql("from rounded_groups")["total_step"]
    assert (few["n"], shown["students"].to_list()) == (9, [750, largest["n"]])
    assert shown["mean_total"].to_list() == pytest.approx(
        [round(large["mean"] / step) * step, largest["mean"]]
    )
    assert step * 750 / 9 > 2 * board.sql("select stddev(total_score) from knowledge_states").item()
    assert board.sql("from item_dif").height == 100
    assert board.cli("report", "--exam", "small", "--year", 2020, "--out", tmp_path / "r.html").exit_code == 0
    assert "one large group by gender are rounded" in (tmp_path / "r.html").read_text()


def test_a_top_mark_that_one_sex_never_gets_is_flagged(board, shared_data, tmp_path):
    folder, page = shared_data.with_name("files") / "dif_top_mark", tmp_path / "technical.html"
    board.ingest(folder / "responses.csv", qmatrix=folder / "qmatrix.csv", study=folder / "study.toml")
    assert board.sql("select item, step from item_dif where has_dif").rows() == [("q3", None), ("q12", 3)]
    board.cli("report", "--exam", "small", "--year", 2020, "--technical", "--out", page)
    assert "q12, step 3" in page.read_text()
