"""What the browser tests share."""

from playwright.sync_api import expect

from spinwatch_dashboard.frame import TITLES

expect.set_options(timeout=60_000)

PATHS = ["" if module == "overview" else module.replace("_", "-") for module in TITLES]


def settle(page):
    """The page's main text, once it is drawn without an error."""
    main = page.get_by_test_id("stMain")
    expect(main.locator(".sw h1, .sw .empty").first).to_be_visible()
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    text = main.inner_text()
    assert "This page failed" not in text and not page.get_by_test_id("stException").count(), page.url
    return text


def visit(page, server, address):
    page.goto(server.link(address))
    return settle(page)


def follow(page, name):
    page.get_by_test_id("stMain").get_by_role("link", name=name).first.click()


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()
