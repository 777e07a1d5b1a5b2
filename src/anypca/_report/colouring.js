// A colouring is {title, colourOf(row), legend}, and its legend is a list of {name, colour, count}.

const [NO_VALUE, OTHERS] = ["#b4bbc4", "#3d4550"];
const ramp = (share) => d3.interpolateViridis(0.92 - 0.92 * share); // the palest yellow would vanish
const IN_ONE_COLOUR = { title: "", colourOf: () => POSITIVE, legend: [] };

// A code of -1 stands for no value. Without an order, the commonest groups get the colours.
function byGroups({ name: title, groups, codes, isOrdered }) {
  const sizes = d3.rollup(codes, (rows) => rows.length, (code) => code);
  const present = d3.range(groups.length).filter((code) => sizes.has(code));
  const listed = isOrdered ? present : d3.sort(d3.sort(present, (code) => -sizes.get(code)).slice(0, COLOURS.length));
  const colours = new Map(listed.map((code, place) => [code, isOrdered ? ramp(place / (listed.length - 1 || 1)) : COLOURS[place]]));
  const legend = listed.map((code) => ({ name: groups[code], colour: colours.get(code), count: sizes.get(code) }));
  const nWithout = sizes.get(-1) ?? 0;
  legend.push(
    { name: `${present.length - listed.length} others`, colour: OTHERS, count: codes.length - nWithout - d3.sum(legend, (one) => one.count) },
    { name: "(no value)", colour: NO_VALUE, count: nWithout },
  );
  colours.set(-1, NO_VALUE);
  return { title, colourOf: (row) => colours.get(codes[row]) ?? OTHERS, legend: legend.filter((one) => one.count) };
}

// The scale leaves out the extremes, or one wild value would give all the others one colour.
function byValues(title, values) {
  const sorted = values.filter((value) => !Number.isNaN(value)).sort();
  const low = d3.quantileSorted(sorted, 0.01);
  const above = sorted.subarray(d3.bisectRight(sorted, low)); // a rare feature is mostly 0
  const high = d3.quantileSorted(above, 0.98) ?? low + 1;
  const shades = d3.quantize(ramp, 64);
  const colourAt = d3.scaleQuantize([low, high], shades);
  const legend = (sorted.length ? d3.ticks(low, high, 5) : []).map((value) => ({ name: String(value), colour: colourAt(value) }));
  if (sorted.length < values.length) legend.push({ name: "(no value)", colour: NO_VALUE, count: values.length - sorted.length });
  // High values are drawn last, since they may be few.
  const order = above.length < sorted.length / 2 ? (row) => values[row] > low : null;
  return { title, legend, isOnTop: order, colourOf: (row) => (Number.isNaN(values[row]) ? NO_VALUE : colourAt(values[row])) };
}

function legendEntries({ legend }) {
  const size = (count) => (count ? element("span", { className: "quiet" }, ` (${count.toLocaleString("en")})`) : "");
  return legend.map(({ name, colour, count }) => element("li", {}, dot(colour), bdi(name), size(count)));
}

// Widens a saved figure by its legend.
function appendLegend(svg, { title, legend }) {
  if (!legend.length) return;
  const [left, figure] = [svg.width.baseVal.value + 10, d3.select(svg)];
  const names = [title, ...legend.map(({ name }) => name)].map((name) => shortened(name, 300));
  const lines = figure.append("g").attr("text-anchor", "start").selectAll().data(names).join("g");
  lines.attr("transform", (_, line) => `translate(${left},${24 + 17 * line})`);
  lines.append("text").attr("x", (_, line) => (line ? 16 : 0)).text(isolated);
  lines.filter((_, line) => line).append("circle").attr("cx", 5).attr("cy", -4).attr("r", 5).attr("fill", (_, line) => legend[line].colour);
  const size = [left + d3.max(names, widthOf) + 26, Math.max(svg.height.baseVal.value, 17 * names.length + 20)];
  figure.attr("width", size[0]).attr("height", size[1]).attr("viewBox", [0, 0, ...size]);
}
