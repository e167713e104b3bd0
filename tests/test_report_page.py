"""The page, driven in the Chromium that is on PATH."""

import os
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

import kernelgen

from .graph_helpers import MOLECULES
from .helpers import P4M, grid_spec
from .sphere_helpers import GLOBE
from .test_report import HOSTILE, LABELS

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
CONV = {"grid": P4M, "icosahedron": GLOBE, "molecules": MOLECULES}


@pytest.fixture(scope="module")
def browser():
    found = [*filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))]
    if not found:
        stop = pytest.fail if os.environ.get("KERNELGEN_NEEDS_BROWSER") else pytest.skip
        stop("needs Chromium or Chrome on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found[0], args=OFFLINE)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a page from a file. It may cause no error, no dialog and no other request."""
    context, events = browser.new_context(has_touch=True, offline=True), []
    page, path = context.new_page(), tmp_path / "report.html"
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda what: events.append(what))
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request))

    def visit(html):
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield visit
    context.close()
    assert not events


def texts(page, selector):
    return page.locator(selector).all_text_contents()


@pytest.mark.parametrize("domain", CONV)
def test_the_page_shows_each_kernel_and_fits_a_phone(visit, domain):
    report = kernelgen.inspect(CONV[domain])
    page = visit(report.html())
    page.get_by_role("button", name="Conv").click()
    drawn = page.locator(".card").all()
    assert len(drawn) == {"grid": 3, "icosahedron": 5, "molecules": 1}[domain]
    for number, card in enumerate(drawn):
        kernel = report.kernel("Conv", number)
        own, whole = kernel.matrix(shared=False), kernel.matrix()
        assert texts(card, ".kernel td") == [str(x) for x in (*own, *(whole - own)) if x]
        assert card.locator(".neighbourhood .source, .neighbourhood .target").count() == 2
    assert page.locator(".chart polyline").count() == 2 * (domain == "molecules")
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


@pytest.mark.parametrize("way", ["hover", "focus", "tap"])
def test_pointing_shows_what_is_shared_and_what_moves(visit, way):
    page = visit(kernelgen.inspect(grid_spec("C4", L=("vector", "vector", 3))).html())
    card, minus = page.locator(".card").first, "\N{MINUS SIGN}"
    getattr(card.locator("td").nth(2), way)()
    assert texts(page, ".lit") == ["w1", f"{minus}w1"] * 2  # in the class, and in the stencil
    assert texts(page, "#readout") == [f"K[1, 0] = {minus}w1"]
    getattr(card.locator(".generator"), way)()
    assert [page.locator(name).count() for name in (".lit", ".move", ".moved")] == [0, 8, 4]
    assert f"rows 0→1, 1→{minus}0" in texts(page, "#readout")[0]
    page.keyboard.press("Escape")
    assert page.locator(".lit, .move, .moved").count() == 0


def test_the_keyboard_reaches_every_entry(visit):
    page = visit(kernelgen.inspect(P4M, "Conv").html())
    page.locator(".generator").nth(1).focus()
    for key in ("Tab", "ArrowDown", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    assert texts(page, "#readout") == ["K[1, 2] = w1"]
    assert texts(page, ".lit") == ["w1"] * 16


def test_a_table_of_thousands_sorts_filters_and_chooses(visit):
    report = kernelgen.inspect(MOLECULES, "Conv")
    (layer,) = report.view.layers
    more = [
        [str(n), "edge", "", "", 10 ** (n % 400), 2, n * 7919 % 5003, 1] for n in range(9, 5000)
    ]
    index = layer.index._replace(rows=[*layer.index.rows, *more])
    report.view = replace(report.view, layers=[replace(layer, index=index)])
    page = visit(report.html())
    table = page.locator(".panel", has=page.get_by_role("heading", name="Classes", exact=True))
    table.get_by_role("button", name="count").click()
    counts = sorted((row[6] for row in index.rows), reverse=True)
    assert texts(table, "td:nth-child(7)") == [f"{count:,}" for count in counts[:10]]
    table.get_by_role("button", name="Next").click()
    assert texts(table, "td:nth-child(7)") == [f"{count:,}" for count in counts[10:20]]
    table.get_by_role("button", name="order").click()
    assert texts(table, "td:first-child")[:2] == ["399", "799"]
    table.get_by_role("searchbox").fill("S3")
    table.get_by_role("button", name="3", exact=True).click()
    assert texts(page, ".card h3") == ["Class 3 node class, group S3 of order 6, 5 weights"]
    page.locator(".card figure").last.locator("td").first.hover()
    assert texts(page, ".lit") == ["w70"] * 2  # in the shared kernel, and in its table


def test_names_and_labels_stay_text_on_the_page_and_in_a_notebook(visit):
    report = kernelgen.inspect(HOSTILE, "Conv")
    report.view = replace(report.view, name=LABELS[0])
    labels = {label.replace("\x1b", "\\x1b") for label in LABELS}
    page = visit(report.html())
    assert set(texts(page, ".neighbourhood title")) == labels
    assert page.title().startswith(LABELS[0])
    frame = visit(report.kernel("Conv", report.view.layers[0].featured[0])._repr_html_()).frames[1]
    assert set(texts(frame, ".neighbourhood title")) == labels
    assert frame.locator("script").count() == 2


@pytest.mark.parametrize(("group", "free"), [("D3", 0), ("C3", 1)])
def test_only_a_ring_without_a_mirror_is_called_free(visit, group, free):
    page = visit(kernelgen.inspect(grid_spec(group, L=("trivial", "regular", 3))).html())
    assert texts(page, ".generators").count("No symmetry constrains it.") == free
