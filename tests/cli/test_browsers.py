"""A report's test would pass in silence if its browser saw no errors or ignored a width."""

from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

PAGE = """<!doctype html><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'">
<a download="figure.svg">Save</a><a download="table.csv" href="data:text/csv,1">Save</a>
<img src="data:image/png,">
<script>
const figure = '<svg xmlns="http://www.w3.org/2000/svg"/>';
document.querySelector("a").href = URL.createObjectURL(
  new Blob([figure], {type: "image/svg+xml"}));
console.log("harmless");
console.error("logged");
Promise.reject(new Error("rejected"));
throw new Error("thrown");
</script>"""


def test_errors_widths_and_downloads_reach_the_tests(browser, tmp_path):
    (tmp_path / "page.html").write_text(PAGE)
    browser.get((tmp_path / "page.html").as_uri())
    errors = browser.errors()
    assert len(errors) == 4
    for word in "logged", "rejected", "thrown", "img-src":
        assert any(word in error for error in errors)
    assert not browser.errors()

    browser.resize(375, 700)
    assert browser.execute_script("return [innerWidth, innerHeight]") == [375, 700]
    browser.resize()
    assert browser.execute_script("return innerWidth") == 1280

    for link in browser.find_elements(By.TAG_NAME, "a"):
        link.click()
        file = browser.downloads / link.get_attribute("download")
        WebDriverWait(browser, 20, 0.02).until(lambda _, f=file: f.exists() and f.stat().st_size)
    assert len(browser.window_handles) == 1
