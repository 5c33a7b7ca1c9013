"""What mkdocs adds to docs/: the README as home page, the examples, and the API reference."""

import importlib
import inspect
import re
import sys
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))
mmkg = importlib.import_module("mmkg")
PACKAGES = [mmkg, *filter(inspect.ismodule, (getattr(mmkg, name) for name in mmkg.__all__))]


def on_config(config: MkDocsConfig) -> None:
    config.nav[-1]["API reference"] += [f"api/{package.__name__}.md" for package in PACKAGES]


def on_files(files: Files, config: MkDocsConfig) -> None:
    def add(path: str, content: str) -> None:
        listed = InclusionLevel.NOT_IN_NAV
        files.append(File.generated(config, path, content=content, inclusion=listed))

    add("index.md", (ROOT / "README.md").read_text("utf-8").replace("](docs/", "]("))
    for file in [ROOT / "LICENSE", ROOT / "CHANGELOG.md", *ROOT.glob("examples/*.py")]:
        name, text = file.relative_to(ROOT).as_posix(), file.read_text("utf-8")
        if file.suffix == ".md":
            add(name, text.replace("](docs/", "]("))
        else:
            add(f"{name}.md", f"# {name}\n\n```{file.suffix[1:]}\n{text}```\n")
    # A name that several packages export is described in the first, with `mmkg` itself last.
    homes: dict[tuple[str, int], str] = {}
    for package in (*PACKAGES[1:], mmkg):
        parts = [f"# {package.__name__}", package.__doc__]
        for name in getattr(package, "__all__", ()):
            path, thing = f"{package.__name__}.{name}", getattr(package, name)
            if thing not in PACKAGES:
                home = homes.setdefault((name, id(thing)), path)
                parts.append(f"::: {path}" if home == path else f"## {name}\n\nSee [{home}][].")
        add(f"api/{package.__name__}.md", "\n\n".join(parts))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Links are written for a code host. Lead those that leave docs/ to the pages made above."""
    if page.file.src_uri == "api/index.md":
        return markdown + "".join(
            f"\n- [`{own.__name__}`]({own.__name__}.md): {own.__doc__.splitlines()[0]}"
            for own in PACKAGES
        ).replace("\n", "\n\n", 1)
    markdown = re.sub(r"\]\((?:\.\./)?(LICENSE|examples/\w+\.py)\)", r"](\1.md)", markdown)
    return markdown.replace("](../README.md", "](index.md").replace("](../CHANGELOG", "](CHANGELOG")
