"""The README and the pages of docs/, parsed."""

import functools
import itertools
import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]


class Block(NamedTuple):
    language: str
    text: str
    needs_a_board: bool


@functools.cache
def tokens(page):
    outer = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [one for token in outer for one in (token, *(token.children or ()))]


def blocks(page):
    found = tokens(page)
    return [
        Block(token.info, token.content, "<!-- needs a board -->" in before.content)
        for before, token in itertools.pairwise(found)
        if token.type == "fence"
    ]


def spans(page):
    return [token.content for token in tokens(page) if token.type == "code_inline"]


def links(page):
    found = (token.attrGet("href") or token.attrGet("src") for token in tokens(page))
    return [target for target in found if target]


def anchors(page):
    """As GitHub makes them."""
    found, made = tokens(page), []
    for opening, heading in itertools.pairwise(found):
        if opening.type == "heading_open":
            words = "".join(child.content for child in heading.children)
            slug = re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")
            earlier = sum(bool(re.fullmatch(rf"{slug}(-\d+)?", one)) for one in made)
            made.append(f"{slug}-{earlier}" if earlier else slug)
    return made
