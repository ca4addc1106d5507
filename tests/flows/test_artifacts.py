from tasks.release.artifacts import unstyled
from tasks.reports.contents.results import Results
from tasks.reports.pages.cohort import cohort_report


def test_the_report_as_an_artifact_keeps_its_tables_and_charts(published):
    (run,) = published.warehouse.snapshot().runs
    page = cohort_report(Results.of(published.warehouse, run))
    markdown = unstyled(page)
    assert run.run_id in markdown
    assert markdown.count("<img") == page.count("<svg") > 0
    assert markdown.count("<td") == page.count("<td") > 0
    assert not any(lost in markdown for lost in ("\n", "<svg", "<style"))
