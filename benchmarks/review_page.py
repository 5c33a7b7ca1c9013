"""How quick the review page and workbook are: python benchmarks/review_page.py

The findings are made up: two suggestions for each item, and a picture of the usual size. It needs
chromium and chromedriver. An action's time is the median until the browser has laid out its result.
"""

import io
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import record
from PIL import Image
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from mmkg.graph.catalogue import Catalogue
from mmkg.report.review import review_page
from mmkg.report.review_workbook import review_workbook
from mmkg.tasks.catalogue.findings import Accuracy, Findings, Suggestion

SUGGESTIONS = (1_500, 10_000, 100_000)
ACTIONS = """
const press = (key) => () => document.body.dispatchEvent(
  new KeyboardEvent("keydown", { key, shiftKey: key === "A", bubbles: true }));
const search = (words) => () => {
  document.querySelector("#search").value = words;
  document.querySelector("#filters").dispatchEvent(new Event("input"));
};
const rounds = (count, actions) => {
  const times = {};
  for (let round = 0; round < count; round++) for (const name in actions) {
    const start = performance.now();
    actions[name]();
    document.body.offsetHeight;
    (times[name] ??= []).push(performance.now() - start);
  }
  return Object.entries(times).map(([name, own]) => [name, own.sort((a, b) => a - b)[count >> 1]]);
};
const times = [
  ...rounds(1, { first_search: search("item 12") }),
  ...rounds(5, { search: search("item 34"), show_all: search("") }),
  ...rounds(21, { move: press("j"), accept: press("a"), next_page: press("ArrowRight") }),
  ...rounds(3, { accept_all: press("A"), undo_all: press("u") }),
];
press("A")();
return [times, document.querySelector("#unsaved").hidden];
"""


def made_up(count: int) -> Findings:
    random, items = np.random.default_rng(0), count // 2
    ids, names = [f"p{at:06}" for at in range(items)], [f"Item {at} of oak" for at in range(items)]
    values = [f"value {at}" for at in range(200)]
    roles = {"id": "id", "name": "name", "about": "text", "maker": "link"}
    roles |= {"kind": "link", "tags": "links"}
    links = {"maker": [(values[at % 200],) for at in range(items)]}
    links |= {"kind": [()] * items, "tags": [()] * items}
    texts = {"name": names, "about": [f"{name}, made to last. " * 8 for name in names]}
    catalogue = Catalogue(ids, names, roles, texts, {}, [()] * items, links, {"tags": "; "})
    suggestions = []
    for at in range(count):
        own = [values[n] for n in random.choice(200, 5, replace=False)]
        chances = sorted(random.dirichlet([0.2] * 5).tolist(), reverse=True)
        column, chosen = (("kind", own[:1]), ("tags", own[:3]))[at % 2]
        similar = [ids[n] for n in random.integers(items, size=3)]
        reason = f"The words “oak” and “last” point to {own[0]}, and so do 3 similar items."
        about = own, chances, chances[0], chosen, chances[0] > 0.9, reason, similar
        suggestions.append(Suggestion(ids[at // 2], names[at // 2], column, *about))
    picture = Image.fromarray(random.integers(256, size=(8, 8, 3), dtype=np.uint8))
    picture.resize((96, 96)).save(file := io.BytesIO(), "JPEG", quality=80, optimize=True)
    # Bytes after its end make each file a different one.
    thumbnails = {id_: file.getvalue() + id_.encode() for id_ in ids}
    accuracy = dict.fromkeys(links, Accuracy(0.9, 0.3, items))
    return Findings(catalogue, 0.95, accuracy, suggestions, [], [], thumbnails, [])


def measure(count: int, browser: webdriver.Chrome, folder: Path) -> dict[str, float]:
    findings, figures = made_up(count), {}
    writers = {"workbook": review_workbook, "page": lambda own: review_page(own, "Made up")}
    for name, write in writers.items():
        start = time.process_time()
        content = write(findings)
        figures[f"{name}_cpu_seconds"] = round(time.process_time() - start, 2)
        figures[f"{name}_mb"] = round(len(content) / 1e6, 1)
    (page := folder / f"{count}.html").write_bytes(content)
    browser.get(page.as_uri())
    ready = "return document.querySelector('.card')?.offsetHeight && performance.now()"
    opened = WebDriverWait(browser, 60, 0.01).until(lambda _: browser.execute_script(ready))
    figures["open_ms"] = round(opened)
    times, is_kept = browser.execute_script(ACTIONS)
    browser.execute_script("localStorage.clear()")
    return figures | {f"{name}_ms": round(own) for name, own in times} | {"all_kept": is_kept}


def main() -> None:
    at_commit, options = record.commit(), webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["headless", "disable-gpu", "disable-background-networking", "window-size=1280,800"]
    flags += ["disable-quic", "no-first-run", "disable-sync", "disable-component-update"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with tempfile.TemporaryDirectory() as folder, webdriver.Chrome(options, service) as browser:
        figures = {str(count): measure(count, browser, Path(folder)) for count in SUGGESTIONS}
    record.write("review_page", "python benchmarks/review_page.py", at_commit, figures)


if __name__ == "__main__":
    main()
