// Drawing the charts at their width, and saving any figure.

const PNG_SCALE = 3;

// `drawing` returns the figure as an SVG element that stands alone.
function addTools(figure, drawing, ...tools) {
  const name = figure.getAttribute("aria-label");
  const savers = ["SVG", "PNG"].map((format) =>
    button({ ariaLabel: `Save as ${format}: ${name}` }, () => save(drawing(), name, format), format));
  figure.append(element("figcaption", {}, ...tools, "Save as", ...savers));
}

async function save(svg, name, format) {
  d3.select(svg).insert("rect", ":first-child").attr("width", "100%").attr("height", "100%").attr("fill", "#fff");
  // XML cannot hold control characters, which a name may have.
  const source = new XMLSerializer().serializeToString(svg).replace(/[\0-\x08\x0b\x0c\x0e-\x1f]/g, "\ufffd");
  let file = new Blob([source], { type: "image/svg+xml" });
  if (format === "PNG") {
    const image = element("img", { src: URL.createObjectURL(file) });
    await image.decode();
    const canvas = element("canvas", { width: PNG_SCALE * image.width, height: PNG_SCALE * image.height });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    file = await new Promise((resolve) => canvas.toBlob(resolve));
  }
  const stem = name.toLowerCase().replace(/[^\p{L}\p{M}\p{N}]+/gu, "-").slice(0, 60);
  element("a", { href: URL.createObjectURL(file), download: `${stem}.${format.toLowerCase()}` }).click();
}

function whenResized(target, draw) {
  let width = null;
  const check = () => target.clientWidth && target.clientWidth !== width && draw((width = target.clientWidth));
  check();
  new ResizeObserver(() => requestAnimationFrame(check)).observe(target);
}

for (const figure of document.querySelectorAll("[data-chart]")) {
  const holder = figure.appendChild(element("div", { ariaHidden: true }));
  const values = JSON.parse(figure.dataset.values);
  whenResized(figure, (width) => holder.replaceChildren(CHARTS[figure.dataset.chart](values, width)));
  addTools(figure, () => holder.firstChild.cloneNode(true));
}
