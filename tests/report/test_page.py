import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import fuzzyext
from fuzzyext import DAFC, FCACC, FuzzyCMeans, report
from fuzzyext.explain import Explanation
from fuzzyext.readers import Samples, read_series
from fuzzyext.report import pictures

pytestmark = pytest.mark.filterwarnings("ignore:the level or size")

MARKUP = '</script><img src=x onerror="document.title=1"><b>{{ 7 * 7 }}</b> 中文 $x_{$'


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    """Opens HTML in a browser."""
    playwright = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    browser_path = next(filter(None, map(shutil.which, names)), None)
    if browser_path is None:
        pytest.skip("no Chromium browser is installed")

    def opened(html):
        path = tmp_path_factory.mktemp("report") / "report.html"
        path.write_text(html, encoding="utf-8")
        events.clear()
        page.goto(path.as_uri())
        assert events == [page.url], "the page must stand alone, and raise no error"
        return page

    with playwright.sync_playwright() as driver:
        page, events = driver.chromium.launch(executable_path=browser_path).new_page(), []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        yield opened


@pytest.fixture(scope="module")
def vectors():
    """A report with markup wherever a user's text can appear."""
    X = noise(62, 2) + np.repeat([0, 20, 10, 0], [40, 20, 1, 1])[:, None]
    X[-1] = [-9, 6]
    samples = Samples(
        X,
        ids=[f"{i} {MARKUP}" for i in range(len(X))],
        id_name=MARKUP,
        labels=np.array([MARKUP] * len(X)),
        columns=[MARKUP, "b"],
        summary=f"ids from `{MARKUP}`",
        notes=[MARKUP],
        skipped=[(MARKUP, MARKUP)],
        skipped_columns=[(MARKUP, "an id")],
        settings={"id": MARKUP},
        extra=pd.DataFrame(
            {
                MARKUP: [MARKUP] * 40 + ["b"] * 22,
                "income": np.r_[np.nan, np.arange(61.0, 0, -1)],
                "remark": [f"private {i}" for i in range(62)],
            }
        ),
    )
    known = {**dict.fromkeys(range(9), MARKUP), **dict.fromkeys([9, *range(40, 50)], "far")}
    model = FuzzyCMeans(2, random_state=0).fit(X, known=known)
    explanation = Explanation(model, samples, [MARKUP, "income"], known=known)
    texts = {"title": MARKUP, "warnings": [MARKUP], "command": MARKUP}
    return report.render(model, samples, explanation=explanation, **texts)


@pytest.fixture(scope="module")
def days():
    """Ten weeks from a Monday, of which the third day is stuck and the fourth nearly empty."""
    times = pd.date_range("2024-01-01", periods=70 * 24, freq="h")
    peaks = np.where(times.day_of_week < 5, 8, 15)
    load = np.array(100 + 50 * np.exp(-((times.hour - peaks) ** 2) / 4) + noise(len(times)))
    load[48:72], load[73:95] = 100, np.nan
    samples = read_series(pd.DataFrame({"time": times, "load": load}), window="1D")
    model = FCACC(2, preset="fast", random_state=0).fit(samples)
    return model, report.render(model, samples)


def listed(page, column=1):
    cells = page.locator(f"#member-list td:nth-child({column})").all_inner_texts()
    return [text.split(" <")[0] for text in cells]


def test_users_text_stays_text(show, vectors):
    page = show(vectors)
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.locator("[onerror]").count() == 0 and page.locator("script").count() == 2
    for part in ("skipped", "skipped-columns", "settings", "sizes", "breakdowns", "member-list"):
        assert MARKUP in page.inner_text(f"#{part}")
    assert "private" not in vectors


def test_the_findings(show, vectors):
    page = show(vectors)
    assert "falls into groups" in page.inner_text("#verdict")
    assert sum(map(int, page.locator("#sizes .size").all_inner_texts())) == 62
    assert page.locator("#between .id").all_inner_texts() == [f"60 {MARKUP}"]
    assert {text[:2] for text in page.locator("#outliers .id").all_inner_texts()[:2]} == {
        "60",
        "61",
    }
    assert page.locator("#conflicts .id").all_inner_texts() == [f"9 {MARKUP} (known as far)"]
    assert "splits in 2" in page.inner_text("#other-k")


def test_members_are_searched_filtered_and_sorted(show, vectors):
    page = show(vectors)
    assert listed(page) == [str(i) for i in range(20)]
    page.click("#more")
    assert len(listed(page)) == 62 and page.is_hidden("#more")
    page.fill("#search", "BETWEEN")
    assert listed(page) == ["60"] and page.inner_text("#count") == "1 of 1"
    page.fill("#search", "")
    page.click("#member-list button:text('income')")
    assert listed(page)[:11] == [str(i) for i in range(61, 50, -1)]
    page.click("#member-list button:text('income')")
    assert listed(page)[:2] == ["1", "2"], "a missing value comes last either way"
    page.click("#member-list th:first-child")
    assert listed(page)[8:11] == ["8", "9", "10"]
    page.locator(".cards figure", has_text=": far").locator("a").click()
    assert listed(page)[0] == "40" and all(text.endswith("far") for text in listed(page, 2))
    page.select_option("#filter", "")
    assert listed(page)[0] == "0"


def test_days_have_a_clock_a_calendar_and_flags(show, days):
    model, page = days[0], show(days[1])
    assert page.inner_text("#clock") == model.alignment_
    assert page.locator("#cluster-0 u").all_inner_texts() == ["00:00", "06:00", "12:00", "18:00"]
    assert page.locator("#cluster-0 .band").count() == 2
    assert page.inner_text("#constant .id").endswith("2024-01-03")
    assert page.inner_text("#sparse .id").endswith("2024-01-04")
    cells = page.locator(".calendar path")
    assert cells.count() == 70 and cells.nth(12).get_attribute("d").startswith("M10 50h")
    assert cells.nth(12).text_content() == f"Sat 13 Jan: {model.labels_[12]}"


@pytest.mark.parametrize(
    ("n_sites", "window", "headings"),
    [(2, "7D", ["s0 2024", "s1 2024"]), (2, "1M", ["s0 2024", "s1 2024"]), (15, "7D", ["2024"])],
)
def test_calendars_of_long_windows_and_several_sources(n_sites, window, headings):
    times = pd.date_range("2024-01-01", periods=91)
    loads = {f"s{i}": noise(n_sites, 91)[i] + 20 * (i % 3 == 0) for i in range(n_sites)}
    samples = read_series(pd.DataFrame({"date": times, **loads}), window=window)
    model = FCACC(2, preset="fast", random_state=0).fit(samples)
    calendars = pictures.calendars(Explanation(model, samples))
    assert list(calendars) == headings
    days = [day[3:] for day in calendars[headings[-1]]["days"]]
    assert days == [(model.labels_[-1], 1 if n_sites == 2 else 2 / 3)] * 91


def test_a_curve_lies_where_its_axes_say(show, days):
    model, page = days[0], show(days[1])
    card = page.locator(f"#cluster-{model.labels_[5]}")
    x, y = card.locator("path.bold").evaluate(
        """path => {
            const numbers = path.getAttribute("d").match(/\\d+/g);
            const at = new DOMPoint(numbers[2 * 18], numbers[2 * 18 + 1]);
            const { x, y } = at.matrixTransform(path.getScreenCTM());
            return [x, y];
        }"""
    )
    tick, line = (
        card.locator(tag, has_text=text).bounding_box()
        for tag, text in (("u", "18:00"), ("i", "100"))
    )
    spacing = line["y"] - card.locator("i", has_text="120").bounding_box()["y"]
    assert x == pytest.approx(tick["x"] + tick["width"] / 2, abs=2)
    assert 100 + 20 * (line["y"] - y) / spacing == pytest.approx(100 + 50 * np.exp(-9 / 4), abs=1.5)


@pytest.mark.parametrize("width", [360, 1280])
def test_nothing_sticks_out(show, vectors, days, width):
    for html in (vectors, days[1]):
        page = show(html)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_images_show(show):
    X = noise(24, 8, 10) + 5 * (np.arange(24) % 2)[:, None, None]
    model = DAFC(2, pretrain_steps=2, joint_steps=0, random_state=0).fit(X)
    page = show(report.render(model, X))
    assert page.locator(".cards img").count() == 2 and page.locator("#outliers img").count() == 8
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_a_backbone_sees_each_image_once():
    X, seen = noise(24, 3, 8, 8), []
    backbone = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten())
    backbone.register_forward_hook(lambda _, inputs, output: seen.append(int(output.any(1).sum())))
    model = DAFC(2, backbone=backbone, pretrain_steps=2, joint_steps=0, random_state=0).fit(X)
    for images, n_new in ((X, 0), (X[:20], 20)):
        seen.clear()
        report.render(model, images)
        assert sum(seen) == n_new


def test_a_loaded_model_gives_the_same_clusters_and_a_summary(tmp_path):
    X = noise(30, 2) + np.repeat([0, 9], [20, 10])[:, None]
    model = FuzzyCMeans(2, random_state=0).fit(X, known={0: MARKUP, 29: "b"})
    model.save(tmp_path / "model")
    loaded = fuzzyext.load(tmp_path / "model")
    assert report.render(loaded, X) == report.render(model, X)
    assert "30 samples in 2 clusters" in report.summary(loaded) and "<img" not in report.summary(
        model
    )
    assert "confidence" in report.summary(model) and "confidence" not in report.summary(loaded)


def test_the_report_does_not_wait_for_matplotlib():
    code = "import sys, fuzzyext.report; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_many_samples_make_a_small_page():
    X = np.random.default_rng(0).uniform(size=(100_000, 2))
    html = report.render(FuzzyCMeans(3, random_state=0).fit(X), Samples(X, range(len(X))))
    assert len(html) < 500_000 and "No clear structure" in html


@pytest.mark.filterwarnings("ignore:only 1 distinct")
@pytest.mark.parametrize(("X", "k"), [(np.ones((6, 3)), 2), (np.ones((1, 1)), 1), (np.eye(3), 3)])
def test_degenerate_fits(X, k):
    html = report.render(FuzzyCMeans(k, random_state=0).fit(X), Samples(X, range(len(X))))
    assert "No clear structure" in html and ">nan" not in html


@pytest.mark.filterwarnings("ignore:only 1 distinct", "error::RuntimeWarning")
@pytest.mark.parametrize(
    "X",
    [
        np.ones((6, 9)),
        noise(6, 1),
        1e200 * noise(12, 9),
        [noise(n) for n in (1, 2, 30, 5, 700)],
        np.where(np.arange(5)[:, None] == 0, np.nan, noise(12, 5, 20)),
    ],
    ids=["equal", "one step", "huge", "ragged", "an empty channel"],
)
def test_odd_series(X):
    html = report.render(FCACC(2, preset="fast", random_state=0).fit(X), X)
    assert html.count('id="cluster-') >= 1 and not re.search(r"\b(nan|NaN|inf)\b", html)
