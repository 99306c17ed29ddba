"""Opens a report in a real browser, and checks what holds for every report."""

from urllib.parse import unquote

HOSTILE = '"><img src=x onerror=alert(1)></svg></style><script>document.title="run"</script>{{ 7 * 7 }}'


def opened_page(browser, path, width):
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    for event in "request", "console", "pageerror", "dialog":
        page.on(event, lambda each: events.append(each))
    page.goto(path.as_uri())
    assert len(events) == 1  # the request for the file itself
    assert page.locator("script, img").count() == 0
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    anchors = {f"#{each}" for each in page.locator("[id]").evaluate_all("all => all.map(each => each.id)")}
    links = map(unquote, page.locator("a").evaluate_all("all => all.map(each => each.getAttribute('href'))"))
    assert [link for link in links if link not in anchors and not (path.parent / link).is_file()] == []
    return page
