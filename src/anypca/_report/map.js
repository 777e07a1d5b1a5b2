// A map: a dot for each row, which the pointer and the arrow keys can reach. The dots are on a
// canvas, which stays quick with many, and the axes and names are SVG above it.

const REACH = 14; // of the pointer, in pixels
const ARROW_KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_KEYS = { "+": 2, "=": 2, "-": 0.5 };
const LEFT_OUT = "#e1e5ea";

// A long figure would not fit beside the axis.
function shortTicks(scale) {
  const largest = d3.max(scale.domain(), Math.abs);
  const format = d3.format(largest >= 1e5 || largest < 0.003 ? ".3~e" : "~f");
  return { tickFormat: (value) => (value ? format(value) : "0") };
}

class RowMap {
  // `describe` gives a row's tip, and `open` is called with the row that is chosen.
  constructor(canvas, describe, open = () => {}) {
    Object.assign(this, { canvas, describe, tip: canvas.nextElementSibling, current: null, transform: d3.zoomIdentity });
    const pointAt = (event) => this.point(this.nearest(event.offsetX, event.offsetY, REACH));
    canvas.addEventListener("pointermove", pointAt);
    canvas.addEventListener("pointerleave", () => this.point(null));
    canvas.addEventListener("blur", () => this.point(null));
    canvas.addEventListener("click", (event) => {
      pointAt(event);
      if (this.current !== null) open(this.current);
    });
    canvas.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key in ARROW_KEYS) this.step(...ARROW_KEYS[event.key], event.shiftKey);
      else if (event.key in ZOOM_KEYS) this.zoomBy(ZOOM_KEYS[event.key]);
      else if (event.key === "Enter" && this.current !== null) open(this.current);
      else return;
      event.preventDefault();
    });
    // The wheel alone and one finger go on scrolling the page, until the map is zoomed.
    const isForMap = (event) => (event.type === "wheel" ? event.ctrlKey : event.touches?.length > 1 || this.transform.k > 1);
    this.zoom = d3.zoom().scaleExtent([1, 4096]).clickDistance(4).filter(isForMap).on("zoom", ({ transform }) => {
      this.transform = transform;
      this.pending ||= requestAnimationFrame(() => this.draw());
    });
    d3.select(canvas).call(this.zoom);
    const zoomers = [["+", "Zoom in", 2], ["−", "Zoom out", 0.5]].map(([sign, ariaLabel, factor]) =>
      button({ ariaLabel, title: ariaLabel }, () => this.zoomBy(factor), sign));
    addTools(canvas.closest("figure"), () => this.drawing(), ...zoomers);
    whenResized(canvas, () => this.scene && this.draw());
  }

  // A scene has the rows' `x` and `y`, and a `colouring`. It may have the axes' `captions`, the
  // only rows that are `found`, a `chosen` one, and a function to `annotate` the SVG.
  show(scene) {
    if (scene.x !== this.scene?.x || scene.y !== this.scene.y) {
      // Shuffled, so that the last group in the file does not cover the others.
      this.all = d3.shuffler(d3.randomLcg(0))(d3.range(scene.x.length).filter((row) => !Number.isNaN(scene.x[row])));
      this.domains = [scene.x, scene.y].map((values) => {
        const [low = 0, high = 0] = d3.extent(values);
        const margin = 0.05 * (high - low || 1);
        return [low - margin, high + margin];
      });
      this.resetZoom();
    } else if (scene.chosen != null && scene.chosen !== this.scene.chosen && !this.isInSight(scene.chosen)) {
      this.resetZoom();
    }
    this.scene = scene;
    this.draw();
  }

  resetZoom() {
    this.transform = d3.zoomIdentity;
    d3.select(this.canvas).call(this.zoom.transform, this.transform);
  }

  zoomBy(factor) {
    const row = this.current ?? this.scene.chosen;
    const isInSight = row != null && this.isInSight(row);
    d3.select(this.canvas).call(this.zoom.scaleBy, factor, isInSight ? [this.across[row], this.down[row]] : undefined);
  }

  isInSight(row) {
    const [x, y, { left, right, top, bottom }] = [this.across[row], this.down[row], this.svg.box];
    return x >= left && x <= right && y >= top && y <= bottom;
  }

  drawFrame(width, height) {
    const { captions } = this.scene;
    const [left, right, bottom, top] = captions ? [64, width - 16, height - 40, 8] : [1, width - 2, height - 2, 1];
    const corners = [[left, top], [right, bottom]];
    this.zoom.extent(corners).translateExtent(corners);
    const x = this.transform.rescaleX(d3.scaleLinear(this.domains[0], [left, right]));
    const y = this.transform.rescaleY(d3.scaleLinear(this.domains[1], [bottom, top]));
    const scale = (own, place) => ({ domain: own.domain(), ...(captions ? axis(captions[place], { labelAnchor: "center", tickSpacing: 70, ...shortTicks(own) }) : { axis: null }) });
    const origin = captions && [Plot.ruleX, Plot.ruleY].map((rule) => rule([0], { stroke: QUIET, strokeOpacity: 0.3, clip: true }));
    const margins = { marginLeft: left, marginRight: width - right, marginTop: top, marginBottom: height - bottom };
    this.svg?.remove();
    this.svg = plot({ width, height, ...margins, x: scale(x, 0), y: scale(y, 1), marks: [Plot.frame({ stroke: FAINT }), origin] });
    this.svg.ariaHidden = true;
    this.canvas.after(this.svg);
    this.across = Float32Array.from(this.scene.x, (value) => x(value));
    this.down = Float32Array.from(this.scene.y, (value) => y(value));
    this.scene.annotate?.(this.svg, x, y, this.transform.k > 1);
  }

  draw() {
    const { canvas, scene } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    this.pending = cancelAnimationFrame(this.pending);
    this.drawFrame(width, height);
    const inSight = this.all.filter((row) => this.isInSight(row));
    this.reachable = scene.found ? scene.found.filter((row) => this.isInSight(row)) : inSight;
    const { colourOf, isOnTop } = scene.colouring;
    const parts = isOnTop ? [false, true].map((isAbove) => this.reachable.filter((row) => isOnTop(row) === isAbove)) : [this.reachable];
    const radius = (rows) => Math.min(4.5, Math.max(0.7, width / 7 / Math.sqrt(rows.length)));
    this.layers = parts.map((rows) => ({ rows, colourOf, radius: radius(this.reachable) }));
    if (scene.found) this.layers.unshift({ rows: inSight, colourOf: () => LEFT_OUT, radius: radius(inSight) });
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.globalAlpha = 0.8;
    for (const layer of this.layers) this.drawDots(pen, layer);
    if (scene.chosen != null && this.isInSight(scene.chosen)) this.ring(scene.chosen, 8).attr("class", "chosen");
    this.point(this.current !== null && this.reachable.includes(this.current) ? this.current : null);
  }

  drawDots(pen, { rows, colourOf, radius }) {
    let last = null;
    for (const row of rows) {
      const [x, y, colour] = [this.across[row], this.down[row], colourOf(row)];
      if (colour !== last) pen.fillStyle = last = colour;
      if (radius < 1.5) {
        pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
      } else {
        pen.beginPath();
        pen.arc(x, y, radius, 0, 2 * Math.PI);
        pen.fill();
      }
    }
  }

  ring(row, radius) {
    const ring = d3.select(this.svg).append("circle").attr("cx", this.across[row]).attr("cy", this.down[row]);
    return ring.attr("r", radius).attr("fill", "none").attr("stroke", INK).attr("stroke-width", 2);
  }

  // The map as it is seen, with its dots as circles and with its legend.
  drawing() {
    this.point(null);
    const svg = this.svg.cloneNode(true);
    for (const { rows, colourOf, radius } of this.layers.toReversed()) {
      const dots = d3.select(svg).insert("g", ":first-child").attr("fill-opacity", 0.8).selectAll().data(rows).join("circle");
      dots.attr("cx", (row) => this.across[row].toFixed(1)).attr("cy", (row) => this.down[row].toFixed(1));
      dots.attr("r", radius.toFixed(1)).attr("fill", colourOf);
    }
    appendLegend(svg, this.scene.colouring);
    return svg;
  }

  nearest(x, y, reach = Infinity, accepts = () => true) {
    let [best, least] = [null, reach ** 2];
    for (const row of this.reachable ?? []) {
      const across = this.across[row] - x;
      const down = this.down[row] - y;
      if (across ** 2 + down ** 2 < least && accepts(across, down)) [best, least] = [row, across ** 2 + down ** 2];
    }
    return best;
  }

  // To the nearest dot that lies this way. With Shift the step is a long one.
  step(right, down, isLong) {
    if (this.current === null) return this.point(this.nearest(this.canvas.clientWidth / 2, this.canvas.clientHeight / 2));
    const shortest = isLong ? 60 : 2;
    const liesThisWay = (x, y) => x * right + y * down >= Math.max(shortest, Math.abs(x * down + y * right) / 2);
    this.point(this.nearest(this.across[this.current], this.down[this.current], Infinity, liesThisWay) ?? this.current);
  }

  point(row) {
    const { canvas, tip } = this;
    this.pointed?.remove();
    this.current = row;
    tip.hidden = row === null;
    canvas.style.cursor = row === null ? "" : "pointer";
    if (row === null) return;
    const [x, y] = [this.across[row], this.down[row]];
    this.pointed = this.ring(row, 6);
    tip.textContent = this.describe(row);
    tip.style.left = `${x < canvas.clientWidth / 2 ? x + 10 : x - 10 - tip.offsetWidth}px`;
    tip.style.top = `${y < canvas.clientHeight / 2 ? y + 10 : y - 10 - tip.offsetHeight}px`;
  }
}
