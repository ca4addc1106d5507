from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from tasks.reports.charts.axes import AxisScale
from tasks.reports.charts.canvas import Canvas, wrapped
from tasks.reports.charts.distributions import score_chart
from tasks.reports.charts.ladder import Ladder
from tasks.reports.charts.pathway_map import PathwayMap
from tasks.reports.charts.radar import radar_frame
from tasks.reports.contents.results import Results, Skill
from tests.reports.papers import SCRIPT
from warehouse.schema.pathways import SCORE_SPREAD


@pytest.fixture(scope="module")
def results(odd):
    return Results.of(odd.warehouse, odd.warehouse.snapshot().current_run("odd", 2020))


@pytest.mark.parametrize(
    ("values", "finest", "expected"),
    [
        ((0, 2100), 1, [0, 500, 1000, 1500, 2000]),
        ((-0.3, 0.2), 0, [-0.3, -0.2, -0.1, 0, 0.1, 0.2]),
        ((2019.6, 2021.4), 1, [2020, 2021]),
        ((-11, 11), 1, [-10, -5, 0, 5, 10]),
    ],
)
def test_ticks_are_round_and_within_the_scale(values, finest, expected):
    assert AxisScale(values, (0, 100)).ticks(5, finest) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("label", "lines", "expected"),
    [
        ("Text structure", 3, ["Text", "structure"]),
        ("Text structure", 1, ["Text…"]),
        ("Self-correcting", 2, ["Self-", "correcting"]),
        ("An incomprehensibility", 3, ["An", "incomprehe…"]),
        ("推理判断能力以及名称", 2, ["推理判断能力以", "及名称"]),
    ],
)
def test_a_label_breaks_only_between_words(label, lines, expected):
    assert wrapped(label, 1, 7.5, lines) == expected


def test_a_radar_makes_room_for_its_longest_word():
    names = ["Words", "Text structure", "Morphosyntactic rules", "Cohesion"]
    frame = radar_frame([Skill(name, k, name, None, str(k)) for k, name in enumerate(names)])
    assert [" ".join(line for *_, line in label.lines) for label in frame.labels] == names


def test_any_label_stays_text_in_well_formed_svg():
    canvas = Canvas(100, 20)
    canvas.text((0, 10), f"{SCRIPT} &\x00{{0}}")
    drawing = ElementTree.fromstring(canvas.svg('"><g\x01'))
    assert drawing.get("aria-label") == '"><g '
    assert [each.text for each in drawing if each.text] == [f"{SCRIPT} & {{0}}"]


def test_a_bar_read_against_its_axis_gives_the_stored_count(results):
    scores = results.tables[SCORE_SPREAD]
    drawing = ElementTree.fromstring(score_chart(scores, results.words))
    ticks = [each for each in drawing.findall("{*}text") if each.get("text-anchor") == "end"]
    per_pixel = int(ticks[-1].text) / (float(ticks[0].get("y")) - float(ticks[-1].get("y")))
    bars = [each.get("points") for each in drawing.findall("{*}polyline")[-2 * len(scores) :: 2]]
    ends = [[float(point.split(",")[1]) for point in bar.split()] for bar in bars]
    counts = [per_pixel * (foot - top) for foot, top in ends]
    assert counts == pytest.approx([row.students for row in scores], abs=0.1)


def test_charts_drawn_on_several_threads_are_the_same(results):
    def draw(_):
        return PathwayMap(results).svg() + Ladder(results).svg()

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(draw, range(8))) == {draw(0)}
