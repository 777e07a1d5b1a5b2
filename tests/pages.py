"""Opening a report in a browser, and what every report must meet."""

from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

# Each text's contrast with the nearest plain background behind it, and with a bar's tint, by
# WCAG's formula. Text in a drawing has the colour of its fill.
_LOW_CONTRASTS = """
const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
const luminance = (...layers) => {
  for (const colour of ["#fff", ...layers]) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
  const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data].map(
    (level) => level <= 10 ? level / 255 / 12.92 : ((level / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
};
const low = [];
for (const one of document.querySelectorAll("main *")) {
  const isText = (node) => node.nodeType === Node.TEXT_NODE && node.data.trim();
  if (![...one.childNodes].some(isText) || !one.checkVisibility()) continue;
  const layers = [], style = getComputedStyle(one);
  for (let own = one; own; own = own.parentElement)
    layers.unshift(getComputedStyle(own).backgroundColor);
  const tinted = [...layers, style.getPropertyValue("--tint") || "transparent"];
  const ink = one instanceof SVGElement && style.fill != "currentcolor" ? style.fill : style.color;
  for (const behind of [layers, tinted]) {
    const pair = [luminance(...behind), luminance(...behind, ink)];
    if ((Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05) < 4.5) low.push(one.outerHTML);
  }
}
return low;
"""


class Page:
    def __init__(self, browser, folder, view=""):
        self.browser, self.wait = browser, WebDriverWait(browser, 20, 0.02)
        browser.get(f"{(folder / 'report.html').as_uri()}#{view}".rstrip("#"))
        self("body[data-drawn]")

    def __call__(self, selector, text=""):
        """Finds an element by its selector, once it shows with this text."""

        def found(_):
            shown = (one for one in self.all(selector) if one.is_displayed())
            return next((one for one in shown if text in self.text(one)), None)

        return self.wait.until(found)

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    @staticmethod
    def text(element):
        """Without the marks that isolate a name's direction."""
        return element.text.replace("\u2068", "").replace("\u2069", "")

    def cells(self, selector):
        """The text of each cell of these rows of a table, with plain minus signs."""
        return self.browser.execute_script(
            """return [...document.querySelectorAll(arguments[0])].map((row) =>
            [...row.cells].map((cell) => cell.textContent.trim().replaceAll("\\u2212", "-")))""",
            selector,
        )

    def assert_is_readable(self):
        """It fits a desktop and a phone, its text has WCAG's contrast, and it logs no error."""
        faint = self.browser.execute_script(_LOW_CONTRASTS)
        assert not faint, faint
        fits = "return document.documentElement.scrollWidth <= innerWidth"
        assert self.browser.execute_script(fits)
        self.browser.resize(375, 800)
        self.wait.until(lambda _: self.browser.execute_script(fits))
        errors = self.browser.errors()
        assert not errors, errors
