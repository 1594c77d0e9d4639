import os
import shutil
from pathlib import Path

import pytest
from report_helpers import SPECIAL_NAME, SPECIAL_TEXT

CHROMIUM_ARGUMENTS = [
    "--headless",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs Chromium")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for argument in [*CHROMIUM_ARGUMENTS, *(["--no-sandbox"] if is_root else [])]:
        options.add_argument(argument)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def page(browser, run_cli, mixed_leaderboard):
    """The browser, showing the page with examples. The test must leave the console log empty."""
    run_cli("leaderboard", "--file", "page.html", "--examples")
    browser.get(Path("page.html").absolute().as_uri())
    yield browser
    assert browser.get_log("browser") == []


def test_page_omits_sample_text_by_default(run_cli, mixed_leaderboard):
    assert "document.title" not in run_cli("leaderboard", "--format", "html").out


def test_examples_option_requires_html(run_cli, mixed_leaderboard):
    assert "--examples requires --format html" in run_cli("leaderboard", "--examples", code=2).err


def test_page_sorts_by_clicked_column(page):
    table = page.find_elements("css selector", "table")[2]
    ranked_names = [f"{SPECIAL_NAME} (external)", "words", "majority"]
    for expected_names in (ranked_names, ranked_names[::-1]):
        table.find_element("xpath", ".//button[text()='Accuracy']").click()
        assert [cell.text for cell in table.find_elements("css selector", "td:first-child")] == expected_names


def test_page_escapes_sample_text(page):
    assert page.title == "Leaderboard"
    articles = page.find_elements("css selector", "article")
    assert any(SPECIAL_TEXT in article.get_attribute("textContent") for article in articles)


def test_page_is_self_contained(page):
    image_widths = page.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert image_widths
    assert all(image_widths)
    assert len(page.find_elements("css selector", "svg [id$=markers-0] use")) == 2
    ids = page.execute_script("return [...document.querySelectorAll('[id]')].map(element => element.id)")
    assert len(ids) == len(set(ids))
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
