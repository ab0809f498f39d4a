"""The pages of the manual, a search in them, and the page for each part of the window."""

import re
from dataclasses import dataclass

from h5studio.files.resources import manual_folder

START = "window.md"
_FIRST = (START, "viewing.md", "editing.md", "saving.md", "models.md", "graph.md", "runs.md")
_LAST = ("commands.md", "faithful-copy.md", "part-format.md", "benchmarks.md")
_FOR_DEVELOPERS = ("architecture.md", "development.md")
_CODE_OR_HEADING = re.compile(r"^```.*?^```|^#+ ([^\n]+)", re.M | re.S)

# By the title of a view, or the name of an operation or a window.
TOPICS = {
    "Table": "viewing.md#table",
    "Scatter": "viewing.md#scatter",
    "Value": "viewing.md#views",
    **dict.fromkeys(("Heatmap", "Image", "Line"), "viewing.md#heatmap-image-and-line"),
    "Gallery": "viewing.md#gallery",
    **dict.fromkeys(("Contents", "About"), "window.md#the-tree"),
    "Graph": "graph.md",
    **dict.fromkeys(("Overview", "Distributions", "Configuration"), "models.md#overview"),
    "Health": "models.md#health-check",
    **dict.fromkeys(
        ("Layer", "Embedding", "Gates", "Heads", "Filters", "Norms", "Nodes"),
        "models.md#look-inside-a-layer",
    ),
    "Quantized": "exported-models.md",
    "Timeline": "runs.md",
    "Batches": "training-data.md#batches",
    "compare": "models.md#compare",
    **dict.fromkeys(("split", "merge"), "split-and-merge.md"),
    "average": "averaging.md",
    "transplant": "transplant.md",
    **dict.fromkeys(("convert", "export"), "formats.md"),
    "extract": "faithful-copy.md",
    "append": "training-data.md#appending",
    "repack": "training-data.md#repacking",
    "fuel": "training-data.md#fuel-splits",
    "select": "selecting.md",
}


@dataclass(frozen=True)
class Section:
    page: str
    heading: str
    text: str

    @property
    def address(self) -> str:
        return f"{self.page}#{anchor(self.heading)}"


def anchor(heading: str) -> str:
    """As a link names it."""
    return re.sub(r"[^\w\- ]", "", heading.casefold()).strip().replace(" ", "-")


def read_pages() -> dict[str, str]:
    """The Markdown of each, in the order of the contents."""
    files = {file.name: file for file in manual_folder().glob("*.md")}
    order = [*_FIRST, *sorted(files.keys() - {*_FIRST, *_LAST, *_FOR_DEVELOPERS}), *_LAST]
    order += _FOR_DEVELOPERS
    return {name: files[name].read_text(encoding="utf-8") for name in order if name in files}


def sections(page: str, text: str) -> list[Section]:
    heads = [found for found in _CODE_OR_HEADING.finditer(text) if found[1]]
    ends = [*(found.start() for found in heads[1:]), len(text)]
    return [
        Section(page, head[1].replace("`", ""), text[head.start() : end])
        for head, end in zip(heads, ends, strict=False)
    ]


def search(pages: dict[str, str], words: list[str]) -> list[Section]:
    """The sections that have all the words, those with them in the heading first."""

    def rank(section: Section) -> tuple[bool, int, int, int]:
        heading, text = section.heading.casefold(), section.text.casefold()
        in_heading = sum(word in heading for word in words)
        length = len(heading) * bool(in_heading)
        return section.page in _FOR_DEVELOPERS, -in_heading, length, -min(map(text.count, words))

    every = (section for page, text in pages.items() for section in sections(page, text))
    return sorted((x for x in every if all(w in x.text.casefold() for w in words)), key=rank)
