import base64
import csv
import re
from dataclasses import replace

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from mmkg.io.verdicts import read_verdicts
from mmkg.report import review
from mmkg.report.review import review_page
from tests.findings import FORMULA, ITEMS, MARKUP, catalogue_of, findings_of, jpeg

EARLIER = ("=9", "kind", "Lights", False)


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder
        self.file = folder / "shop.verdicts.csv"

    def open(self, findings=None, order="As"):
        self.findings = findings or findings_of()
        (self.folder / "review.html").write_bytes(review_page(self.findings, "shop.xlsx"))
        self.browser.get("about:blank")
        self.browser.get((self.folder / "review.html").as_uri())
        self.ready()
        if order:
            self.all("#order")[0].send_keys(order)
            self.browser.execute_script("document.activeElement.blur()")
        return self

    def reload(self):
        self.browser.refresh()
        return self.ready()

    def ready(self):
        self.wait(lambda: self.all("#said:not(:empty)"))
        return self

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        return [part.text for part in self.all(selector)]

    def wait(self, condition):
        WebDriverWait(self.browser, 60, 0.02).until(lambda _: condition())

    def downloaded(self):
        self.file.unlink(missing_ok=True)
        self.press("d")
        self.wait(lambda: self.file.exists() and self.file.stat().st_size)
        return set(read_verdicts(self.file, self.findings.catalogue, []))


@pytest.fixture
def page(browser, tmp_path):
    where = {"behavior": "allow", "downloadPath": str(tmp_path)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", where)
    yield Page(browser, tmp_path)
    browser.execute_script("localStorage.clear()")
    assert browser.get_log("browser") == []


def test_it_has_each_needed_picture_once_and_needs_nothing_else():
    text = review_page(findings_of(), MARKUP).decode()
    red, blue = (base64.b64encode(jpeg(colour)).decode() for colour in ("red", "blue"))
    assert (text.count(red), text.count(blue)) == (1, 0)
    assert not re.search(r"https?:|<img|<link|<!--{", text)
    assert "default-src 'none'" in text


def test_beyond_the_limit_the_pictures_of_unwritten_suggestions_are_kept(monkeypatch):
    files = {"007": jpeg("red"), "008": jpeg("blue"), "011": jpeg("green")}
    findings = findings_of(thumbnails=files)
    monkeypatch.setattr(review, "PICTURE_BYTES", len(files["008"]))
    text = review_page(replace(findings, suggestions=findings.suggestions[::2]), "").decode()
    assert [id_ for id_ in files if base64.b64encode(files[id_]).decode() in text] == ["008"]
    assert "2 items are shown without their picture" in text


@pytest.mark.parametrize("width", [375, 1280])
def test_it_fits_and_shows_everything_as_text(page, browser, width):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    page.open()
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert re.search(r"kind\s+75.0% 25.0% (4 )?1 2", page.texts("#columns")[0])
    first, _, third, _ = page.texts(".card")
    parts = "Oak table 007", "Made by hand", "1971-01-01", "Written", "97%", "Seats", "Like Desk."
    assert [part for part in parts if part not in first] == []
    assert MARKUP in third
    assert [own.get_property("naturalWidth") for own in page.all(".card:first-child img")] == [8, 8]
    page.press("v")
    assert MARKUP in page.texts(".card")[0]
    page.press("v")
    assert "in 12 cells" in page.texts(".card")[0]
    assert browser.title == "Review: shop.xlsx"


def test_verdicts_given_by_keyboard_come_back_from_the_download(page):
    page.open().press("2", "23tpink;RED", Keys.ENTER, "j", "r", "a", "v", "r")
    colours = {"red": True, "blue": False, "green": True, "pink": True}
    assert page.downloaded() == {
        EARLIER,
        ("007", "kind", "Tables", False),
        ("007", "kind", "Seats", True),
        *(("007", "colours", *pair) for pair in colours.items()),
        ("008", "kind", "Lights", False),
        ("=9", "kind", FORMULA, True),
        ("010", "colours", "green", False),
    }
    with page.file.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert rows[0] == ["id", "name", "column", "value", "verdict"]
    assert ["'=9", "'-Stool", "kind", f"'{FORMULA}", "accept"] in rows


def test_a_change_of_mind_leaves_no_contradiction(page):
    page.open(findings_of(catalogue_of(has_ids=False)))
    page.press("2k3k1", "33c", "jjtlights", Keys.ENTER)
    assert page.downloaded() == {
        ("row 2", "kind", "Tables", True),
        ("row 4", "kind", "Lights", True),
        ("row 4", "kind", FORMULA, False),
    }


def test_a_click_decides_its_own_card(page, browser):
    value = page.open().all(".card:nth-child(3) .value")[1]
    browser.execute_script("arguments[0].scrollIntoView()", value)
    value.click()
    assert page.texts(".state") == ["Written", "Open", "Changed", "Open"]


def test_filters_narrow_the_list_and_bulk_accepts_only_what_is_undecided_there(page):
    def count(*keys):
        page.press(*keys, Keys.ENTER)
        return page.texts("#count")[0]

    page.open()
    assert count("/", "OAK blue") == "1 of 4 suggestions"
    assert count("/", Keys.BACKSPACE, Keys.TAB, "k") == "3 of 4 suggestions"
    assert count("/", Keys.TAB * 3, "95") == "1 of 4 suggestions"
    assert count("/", Keys.TAB * 3, "50") == "2 of 4 suggestions"
    page.press("r", "A")
    rejected = ("007", "kind", "Tables", False)
    assert page.downloaded() == {EARLIER, rejected, ("008", "kind", "Lights", True)}
    page.press("u")
    assert page.downloaded() == {EARLIER, rejected}
    assert count("/", Keys.TAB * 2, "o") == "1 of 4 suggestions"


def test_a_long_list_is_paged_and_a_reload_loses_nothing(page, browser):
    items = [*ITEMS, *((f"n{at}", f"Item {at}", (), ()) for at in range(60))]
    findings = findings_of(catalogue_of(items))
    many = [replace(findings.suggestions[3], id=id_) for id_, *_ in items[7:]]
    page.open(replace(findings, suggestions=many)).press("j" * 24, "r", "j", "A")
    assert len(page.all(".card")) == 25
    page.reload()
    assert browser.switch_to.active_element.text.startswith("Item 26")
    assert len(page.downloaded()) == 61
    page.press("u")
    assert page.downloaded() == {EARLIER, ("n24", "kind", FORMULA, False)}


def test_verdicts_belong_to_their_sheet_and_a_new_suggestion_is_open(page):
    page.open().press("jjrr")
    page.open(findings_of(catalogue_of([*ITEMS, ("014", "Rug", (), ())])))
    assert page.texts(".state")[2:] == ["Open", "Open"]
    *kept, last = findings_of().suggestions
    page.open(findings_of(suggestions=[*kept, replace(last, chosen=["Seats"])]))
    assert page.texts(".state")[2:] == ["Rejected", "Open"]


def test_every_one_of_many_reloads_finds_the_verdicts(page):
    page.open().press("a")
    assert {page.reload().texts("#total")[0] for _ in range(20)} == {"2 verdicts"}


def test_two_tabs_keep_each_others_work(page, browser):
    first = page.open().browser.current_window_handle
    browser.switch_to.new_window("tab")
    page.open().press("jjr")
    browser.close()
    browser.switch_to.window(first)
    page.press("a")
    page.wait(lambda: page.texts("#total") == ["3 verdicts"])
    page.reload()
    assert page.texts(".state") == ["Written · Accepted", "Open", "Rejected", "Open"]


def test_a_full_storage_is_announced_and_the_download_is_whole(page, browser):
    assert not page.open().all("#unsaved")[0].is_displayed()
    browser.execute_script(
        "for (let size = 2 ** 24; size >= 1; size /= 2)"
        "  try { localStorage.setItem(size, 'x'.repeat(size)) } catch {}"
    )
    page.press("a")
    assert "cannot keep your verdicts" in page.texts("#unsaved")[0]
    assert page.downloaded() == {EARLIER, ("007", "kind", "Tables", True)}
    page.press("u")
    assert not page.all("#unsaved")[0].is_displayed()


def test_nothing_to_review_breaks_no_key(page):
    valueless = replace(findings_of().suggestions[0], values=[], probabilities=[], chosen=[])
    page.open(findings_of(suggestions=[valueless], doubts=[], verdicts=[]))
    page.press("ar1cAujk", "v", "ar1ctAujk", "v", "ar1ctA", "v", "tBeds", Keys.ENTER)
    assert page.downloaded() == {("007", "kind", "Beds", True)}


def test_it_opens_on_the_surest_of_the_unwritten_suggestions(page):
    page.open(order=None)
    ranked = sorted(page.findings.suggestions, key=lambda own: (own.written, -own.probability))
    assert ranked != page.findings.suggestions
    for card, own in zip(page.texts(".card"), ranked, strict=True):
        assert own.id in card
        assert f"{review.percent(own.probability)}%" in card or not own.values
