import shutil

import numpy as np
import pytest

from fuzzyext import FuzzyCMeans, report
from fuzzyext.readers import Samples

MARKUP = '<img src=x onerror="document.title=1"><b>{{ 7 * 7 }}</b> 中文 $x_{$'


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """A report in a browser, with markup wherever a user's text can appear."""
    playwright = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    browser_path = next(filter(None, map(shutil.which, names)), None)
    if browser_path is None:
        pytest.skip("no Chromium browser is installed")

    X = (
        np.random.default_rng(0).normal(size=(62, 2))
        + np.repeat([0, 20, 10, 0], [40, 20, 1, 1])[:, None]
    )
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
        settings={"id": MARKUP},
    )
    model = FuzzyCMeans(range(2, 3), random_state=0).fit(X)
    path = tmp_path_factory.mktemp("report") / "report.html"
    html = report.render(model, samples, title=MARKUP, warnings=[MARKUP], command=MARKUP)
    path.write_text(html, encoding="utf-8")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=browser_path).new_page()
        page.events = []
        page.on("request", lambda request: page.events.append(request.url))
        page.on("console", lambda message: page.events.append(message.text))
        page.goto(path.as_uri())
        yield page


def test_the_page_stands_alone_and_its_pictures_show(page):
    assert page.events == [page.url]
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 5 and min(widths) > 500


def test_users_text_stays_text(page):
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.locator("[onerror], script").count() == 0
    assert MARKUP in page.inner_text("#skipped") and MARKUP in page.inner_text("#settings")


def test_the_findings(page):
    assert "falls into groups" in page.inner_text("#verdict")
    assert sum(map(int, page.locator("#sizes .size").all_inner_texts())) == 62
    assert page.locator("#between .id").all_inner_texts() == [f"60 {MARKUP}"]
    assert {text[:2] for text in page.locator("#outliers .id").all_inner_texts()[:2]} == {
        "60",
        "61",
    }


@pytest.mark.parametrize("width", [375, 1280])
def test_nothing_sticks_out(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_many_samples_make_a_small_page():
    X = np.random.default_rng(0).uniform(size=(100_000, 2))
    html = report.render(FuzzyCMeans(3, random_state=0).fit(X), Samples(X, range(len(X))))
    assert len(html) < 1_000_000 and "No clear structure" in html


@pytest.mark.filterwarnings("ignore:only 1 distinct")
@pytest.mark.parametrize(("X", "k"), [(np.ones((6, 3)), 2), (np.ones((1, 1)), 1), (np.eye(3), 3)])
def test_degenerate_fits(X, k):
    html = report.render(FuzzyCMeans(k, random_state=0).fit(X), Samples(X, range(len(X))))
    assert "No clear structure" in html and ">nan" not in html
