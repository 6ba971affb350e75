"""The built book, opened from disk in a real browser."""

import re
from pathlib import Path
from urllib.parse import quote

import nbformat
import pytest

from analyses.course import CHAPTERS, notebook

HTML = Path(__file__).parents[2] / "book" / "_build" / "html"
PARTS = 6  # of the pages, which the workers share
FAULTS = """async () => {
    await window.MathJax?.startup?.promise;
    const all = (selector) => [...document.querySelectorAll(selector)];
    const page = document.documentElement;
    const scrolls = (each) => each.tagName != 'ARTICLE'
        && (/auto|scroll/.test(getComputedStyle(each).overflowX) || scrolls(each.parentElement));
    const edge = (document.querySelector('article') ?? page).getBoundingClientRect().right + 8;
    return [
        ...all('mjx-merror, [mathcolor="red"]').map((each) => `TeX error: ${each.textContent}`),
        ...all('.math:not(:has(mjx-container))').map((each) => `Not typeset: ${each.textContent}`),
        ...all('article img')
            .filter((each) => !each.naturalWidth || /^$|png$/.test(each.alt) || !each.closest('figure:has(figcaption)'))
            .map((each) => `No picture, alt text or caption: ${each.src}`),
        ...all('article mjx-math, article table')
            .filter((each) => each.getBoundingClientRect().right > edge && !scrolls(each))
            .map((each) => `Cut off: ${each.parentElement.textContent.slice(0, 60)}`),
        ...(page.scrollWidth > page.clientWidth ? [`Scrolls sideways: ${page.scrollWidth} pixels`] : []),
    ];
}"""

pytestmark = pytest.mark.skipif(not (HTML / "index.html").exists(), reason="The book is not built. Run: make book")


@pytest.mark.parametrize("part", range(PARTS))
def test_every_page_opens_cleanly(page, part):
    """On a phone, and then on a wide screen in the dark. One listing of source code stands for them all."""
    paths = sorted(path for path in HTML.rglob("*.html") if not {"_static", "_modules"} & set(path.parts))
    faults, paths = [], [*paths, HTML / "_modules" / "rieszlib" / "estimation" / "dml.html"]
    page.route("http*://**", lambda route: (faults.append(f"{page.url} asks for {route.request.url}"), route.abort()))
    page.on("console", lambda message: message.type == "error" and faults.append(f"{page.url}: {message.text}"))
    page.on("pageerror", lambda error: faults.append(f"{page.url}: {error}"))
    for path in paths[part::PARTS]:
        page.goto(path.as_uri())
        for width, theme in [(360, "light"), (1280, "dark")]:
            page.set_viewport_size({"width": width, "height": 740})
            page.evaluate("theme => document.documentElement.dataset.theme = theme", theme)
            faults += [f"{path.relative_to(HTML)} at {width} pixels: {fault}" for fault in page.evaluate(FAULTS)]
    assert len(paths) > 40
    assert not faults, "\n".join(faults)


def test_a_search_for_a_standard_term_lands_on_the_chapter_that_teaches_it(page):
    chapters = {
        "AIPW": "classical",
        "IPW": "classical",
        "doubly robust": "classical",
        "positivity": "identification",
        "SUTVA": "identification",
        "Neyman orthogonality": "influence-functions",
        "Bregman loss": "bregman-losses",
        "TMLE": "targeting",
        "weak instrument": "instruments",
        "parallel trends": "differences",
    }
    for term, chapter in chapters.items():
        page.goto(f"{(HTML / 'search.html').as_uri()}?q={quote(term)}")
        assert re.match(rf"chapters/\d+-{chapter}", page.locator("#search-results a").first.get_attribute("href")), term


def test_each_chapter_downloads_as_the_teachers_notebook(page):
    for chapter in CHAPTERS:
        page.goto((HTML / "chapters" / f"{chapter.stem}.html").as_uri())
        link = page.locator("a.btn-download-notebook-button").get_attribute("href")
        assert nbformat.read(HTML / "chapters" / link, 4).cells == notebook(chapter, solutions=True).cells


def test_the_reference_says_what_each_function_returns(page):
    page.goto((HTML / "api.html").as_uri())
    entries = page.locator("dl.function, dl.method").all_inner_texts()
    assert len(entries) > 60
    assert [entry.splitlines()[0] for entry in entries if "Return type" not in entry] == []
