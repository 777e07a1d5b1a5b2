// The charts. Each takes its values and a width, and returns an SVG element.

function plot(options) {
  const svg = Plot.plot({ height: 240, marginLeft: 52, marginBottom: 40, marginTop: 28, style: { font: FONT, color: INK }, ...options });
  return Object.assign(svg, { box: boxOf(svg) });
}

function boxOf(svg) {
  const [[left, right], [bottom, top]] = ["x", "y"].map((axis) => svg.scale(axis).range);
  return { left, right, top, bottom };
}

const axis = (label, more) => ({ label, labelArrow: "none", ...more });
const alongBottom = (label, more) => axis(label, { labelAnchor: "center", ...more });
const percentTicks = { tickFormat: d3.format("~%"), grid: true };

function wholeNumbers(label, last, width) {
  const ticks = d3.ticks(1, last, Math.min(last, width / 45)).filter(Number.isInteger);
  return alongBottom(label, { domain: [0.4, last + 0.6], ticks, tickFormat: "d" });
}

const fromOne = (_, place) => place + 1;

const CHARTS = {
  scree: ({ shares, measure }, width) =>
    plot({
      width,
      x: wholeNumbers("Component", shares.length, width),
      y: axis(`Share of the ${measure}`, percentTicks),
      marks: [
        Plot.rectY(shares, { x1: (_, place) => place + 0.6, x2: (_, place) => place + 1.4, y: Plot.identity, fill: POSITIVE }),
        Plot.ruleY([0]),
      ],
    }),

  parallelAnalysis: ({ eigenvalues, byChance }, width) =>
    plot({
      width,
      x: wholeNumbers("Number", eigenvalues.length, width),
      y: axis("Eigenvalue", { zero: true, grid: true }),
      marks: [
        Plot.lineY(byChance, { x: fromOne, stroke: NEGATIVE, strokeDasharray: "5 4" }),
        Plot.lineY(eigenvalues, { x: fromOne, stroke: POSITIVE, marker: "dot" }),
        Plot.text(["● The data"], { frameAnchor: "top-right", fill: POSITIVE, dy: 4 }),
        Plot.text(["- - Shuffled"], { frameAnchor: "top-right", fill: NEGATIVE, dy: 20 }),
      ],
    }),

  convergence: ({ objective }, width) =>
    plot({
      width,
      x: wholeNumbers("Iteration", objective.length, width),
      y: axis("Objective above its final value", { type: "log", grid: true, ticks: 5, tickFormat: ".0~e" }),
      marks: [Plot.lineY(objective, { x: fromOne, y: (value) => value - objective.at(-1), stroke: POSITIVE, marker: objective.length < 40 && "dot" })],
    }),

  selection: ({ ranks, best }, width) =>
    plot({
      width,
      x: wholeNumbers("Components", d3.max(ranks, ({ rank }) => rank), width),
      y: axis("Held-out deviance explained", percentTicks),
      marks: [
        Plot.ruleX(ranks, { x: "rank", y1: (one) => one.held_out_gain - one.paired_error, y2: (one) => one.held_out_gain + one.paired_error, stroke: POSITIVE }),
        Plot.line(ranks, { x: "rank", y: "held_out_gain", stroke: POSITIVE, marker: "dot" }),
        Plot.dot(ranks, { x: "rank", y: "held_out_gain", filter: ({ rank }) => rank === best, r: 8, stroke: NEGATIVE }),
      ],
    }),

  circle({ features, numbers }, width) {
    const reach = Math.max(1.1, d3.max(features, ({ loadings }) => d3.max(loadings, Math.abs)));
    const scale = { domain: [-reach, reach], ticks: [-1, 0, 1], tickFormat: "d", labelAnchor: "center" };
    const svg = plot({
      width,
      height: width,
      marginLeft: 40,
      marginTop: 10,
      marginRight: 10,
      x: axis(`Component ${numbers[0]}`, scale),
      y: axis(`Component ${numbers[1]}`, scale),
      marks: [
        Plot.line(d3.range(121), { x: (step) => Math.cos((step * Math.PI) / 60), y: (step) => Math.sin((step * Math.PI) / 60), stroke: FAINT }),
        [Plot.ruleX, Plot.ruleY].map((rule) => rule([0], { stroke: FAINT })),
        Plot.dot(features, { x: (one) => one.loadings[0], y: (one) => one.loadings[1], r: 2, fill: QUIET, title: "name" }),
      ],
    });
    drawArrows(svg, longestArrows(features, 0, 1, 14), svg.scale("x").apply, svg.scale("y").apply, svg.box);
    return svg;
  },

  // Each point is {group, position, share, lower, upper}.
  overTime({ points, colour, top }, width) {
    const named = new Map(points.map(({ position, group }) => [position, group.split(" to ")[0]]));
    const room = d3.max(named.values(), widthOf) + 14;
    const every = Math.ceil(points.length / Math.floor((width - 70) / room));
    return plot({
      width,
      height: 140,
      marginTop: 10,
      marginBottom: 24,
      marginLeft: 40,
      marginRight: room / 2,
      x: axis(null, { ticks: [...named.keys()].filter((_, place) => place % every === 0), tickFormat: (position) => named.get(position) }),
      y: axis(null, { ...percentTicks, domain: [0, top], clamp: true, ticks: 3 }),
      marks: [
        Plot.areaY(points, { x: "position", y1: "lower", y2: "upper", fill: colour, fillOpacity: 0.22 }),
        Plot.line(points, { x: "position", y: "share", stroke: colour }),
        Plot.dot(points, { x: "position", y: "share", fill: colour, r: 2.5, title: ({ group, share }) => `${group}: ${d3.format(".1%")(share)}` }),
      ],
    });
  },

  // Each row is {name, estimate, low, high, figures}, and may have a colour or be bold.
  intervals({ rows, domain }, width) {
    const marginRight = d3.max(rows, ({ figures }) => widthOf(figures)) * 1.15 + 12;
    const room = Math.min(0.55 * (width - marginRight), d3.max(rows, ({ name }) => widthOf(name)));
    const y = (_, place) => place;
    const text = (options) => [false, true].map((isBold) =>
      Plot.text(rows, { y, filter: (row) => Boolean(row.isClear) === isBold, fontWeight: isBold ? 600 : null, ...options }));
    return plot({
      width,
      height: 22 * rows.length + 6,
      marginTop: 3,
      marginBottom: 3,
      marginLeft: 1.1 * room + 10,
      marginRight,
      x: { axis: null, domain, clamp: true },
      y: { axis: null, type: "point", domain: d3.range(rows.length) },
      color: { type: "identity" },
      marks: [
        Plot.ruleX([0], { stroke: QUIET }),
        Plot.ruleY(rows, { y, x1: "low", x2: "high", stroke: "colour", strokeWidth: 6, strokeOpacity: 0.35 }),
        Plot.dot(rows, { y, x: "estimate", fill: "colour", r: 4.5 }),
        text({ frameAnchor: "left", textAnchor: "end", dx: -9, text: ({ name }) => isolated(shortened(name, room)), title: "name" }),
        text({ frameAnchor: "right", dx: marginRight - 1, text: "figures" }),
      ],
    });
  },
};
