"""The viewer's page in a real browser."""

from selenium.webdriver.common.actions.action_builder import ActionBuilder

from tests.support.servers import wait_until

_PLACE_OF_A_POINT = """
const [selector, x, y] = arguments, chart = document.querySelector(`${selector} .chart`);
chart.scrollIntoView({ block: "center" });
const { left, top } = chart.plot.over.getBoundingClientRect();
return [left + chart.plot.valToPos(x, "x"), top + chart.plot.valToPos(y, "y")].map(Math.round);
"""
_LINES = """
const plot = document.querySelector(`${arguments[0]} .chart`)?.plot;
return plot && Object.fromEntries(plot.series.slice(1).map(({ label }, line) => [
  label,
  plot.data[0].map((x, at) => [x, plot.data[line + 1][at]]).filter(([, y]) => y !== undefined && y !== null),
]));
"""


class Page:
    """The page draws after it has asked for its data, so each look waits for what it expects."""

    def __init__(self, browser):
        self.browser, self.run = browser, browser.execute_script

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent.trim())"
        return self.run(script, selector)

    def shows(self, selector, expected):
        try:
            wait_until(lambda: self.texts(selector) == expected, 60)
        finally:
            assert self.texts(selector) == expected, self.texts(selector)

    def says(self, selector, words):
        try:
            wait_until(lambda: words in " ".join(self.texts(selector)), 60)
        finally:
            assert words in " ".join(self.texts(selector)), self.texts(selector)

    def find(self, selector):
        # The page is busy only from the event that follows a change of its address.
        settled = "return current.place === currentPlace() && current.isDrawn"
        wait_until(lambda: self.run(settled) and self.texts(selector))
        return self.browser.find_element("css selector", selector)

    def follow(self, selector):
        """By its address, since a run that grows may redraw the link under the pointer."""
        self.run("location.href = arguments[0]", self.find(selector).get_dom_attribute("href"))

    def lines(self, selector):
        """A chart's, by label: each one's y by x."""
        self.find(f"{selector} canvas")
        return {
            label: {x: round(y, 6) for x, y in line} for label, line in self.run(_LINES, selector).items()
        }

    def point(self, selector, x, y, *, click=False, drag_to=None):
        """Moves the mouse to these values of a chart."""
        self.find(f"{selector} canvas")
        mouse = (actions := ActionBuilder(self.browser, duration=0)).pointer_action
        mouse.move_to_location(*self.run(_PLACE_OF_A_POINT, selector, x, y))
        if click:
            mouse.click()
        if drag_to is not None:
            mouse.pointer_down().move_to_location(
                *self.run(_PLACE_OF_A_POINT, selector, drag_to, y)
            ).pointer_up()
        actions.perform()
