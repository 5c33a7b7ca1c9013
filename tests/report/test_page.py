import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from mmkg.report import charts
from tests.graphs import write_rows

MARKUP = "<img src=x onerror=\"document.title='run'\"></script>{{ 7*7 }}"


@pytest.fixture(scope="module")
def page(gallery, gallery_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_rows(folder / "entities.tsv", [("id", "name"), ("odd", MARKUP)])
    write_rows(folder / "triples.tsv", [("odd", "colour", "red")])
    (folder / "images").mkdir()
    shutil.copy(gallery / "images/item0.png", folder / "images/odd.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMKG_CACHE", str(folder / "cache"))
        mmkg.add(gallery_run, folder, folder / "run")
    return mmkg.write_report(folder / "run")


def test_the_page_has_every_part_and_needs_nothing_else(page):
    text = page.read_text("utf-8")
    parts = "popularity baseline", "Validation MRR", "by relation", "by degree", "without pictures"
    assert [
        part for part in (*parts, "Calibration", "Audit", "data:image/jpeg") if part not in text
    ] == []
    assert not re.search(r"https?:|<img|<link", text)


@pytest.mark.parametrize("width", [1280, 375])
def test_in_a_browser_it_fits_searches_and_shows_names_as_text(page, browser, width):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get(page.as_uri())
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert browser.get_log("browser") == []
    browser.find_element("id", "search").send_keys("ONERROR maker")
    shown = browser.find_elements("css selector", ".card:not([hidden])")
    assert shown
    assert all(MARKUP in card.text and "maker" in card.text for card in shown)
    assert browser.find_element("id", "count").text.startswith(f"{len(shown)} of")
    assert browser.title == "Missing facts: run"


@given(st.lists(st.floats(0, 1e6).map(lambda x: round(x, 6)), min_size=1))
def test_points_stay_inside_their_plot(values):
    for x, y, _ in charts.chart("", "", values, values).points:
        assert charts.LEFT <= x <= charts.RIGHT
        assert charts.TOP <= y <= charts.BOTTOM
