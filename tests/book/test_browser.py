"""The built book, opened from disk in a real browser."""

from pathlib import Path

import pytest

HTML = Path(__file__).parents[2] / "book" / "_build" / "html"
FAULTS = """async () => {
    await window.MathJax?.startup?.promise;
    const all = (selector) => [...document.querySelectorAll(selector)];
    const page = document.documentElement;
    return [
        ...all('mjx-merror, [mathcolor="red"]').map((each) => `TeX error: ${each.textContent}`),
        ...all('.math:not(:has(mjx-container))').map((each) => `Not typeset: ${each.textContent}`),
        ...all('article img')
            .filter((each) => !each.naturalWidth || /^$|png$/.test(each.alt) || !each.closest('figure:has(figcaption)'))
            .map((each) => `No picture, alt text or caption: ${each.src}`),
        ...(page.scrollWidth > page.clientWidth ? [`Scrolls sideways: ${page.scrollWidth} pixels`] : []),
    ];
}"""

pytestmark = pytest.mark.skipif(not (HTML / "index.html").exists(), reason="The book is not built. Run: make book")


def test_every_page_opens_cleanly_at_a_phones_width(page):
    faults, paths = [], sorted(path for path in HTML.rglob("*.html") if "_static" not in path.parts)
    page.route("http*://**", lambda route: (faults.append(f"{page.url} asks for {route.request.url}"), route.abort()))
    page.on("console", lambda message: message.type == "error" and faults.append(f"{page.url}: {message.text}"))
    page.on("pageerror", lambda error: faults.append(f"{page.url}: {error}"))
    for path in paths:
        page.goto(path.as_uri())
        faults += [f"{path.relative_to(HTML)}: {fault}" for fault in page.evaluate(FAULTS)]
    assert len(paths) > 40
    assert not faults, "\n".join(faults)


def test_search_finds_a_chapter(page):
    page.goto((HTML / "search.html").as_uri() + "?q=Bregman")
    page.locator("#search-results a", has_text="Bregman losses").first.click()
    page.wait_for_url("**/*bregman*")
    assert "Bregman" in page.locator("article h1").first.inner_text()
