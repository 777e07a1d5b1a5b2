// Names and arrows within a drawing, in pixels. No name covers another.

const FONT = "12px system-ui, sans-serif";
const LINE = 14;
const STEPS = [0, -1, 1, -2, 2, -3, 3, -4, 4, -5, 5, -6, 6]; // in half lines from the best place
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: FONT });
const widthOf = (text) => ruler.measureText(text).width;
const letters = new Intl.Segmenter();

// Cuts between whole letters of any script.
function shortened(name, room) {
  if (widthOf(name) <= room) return name;
  const kept = Array.from(letters.segment(name.slice(0, room / 2)), ({ segment }) => segment);
  while (kept.length > 1 && widthOf(`${kept.join("")}…`) > room) kept.pop();
  return `${kept.join("").trimEnd()}…`;
}

// Each label is {text, x, y}, with a `side` of -1 or 1 to lie beside its point. The first get the
// best places, and one that finds no room is left out.
function drawLabels(svg, labels, box) {
  const layer = d3.select(svg).append("g").attr("text-anchor", "middle").style("font", FONT);
  const taken = [];
  for (const { text, x, y, side = 0, title = text } of labels) {
    const half = widthOf(text) / 2 + 2;
    const across = Math.max(box.left + half, Math.min(x + side * (half + 2), box.right - half));
    const isFree = (down) =>
      down > box.top + LINE / 2 &&
      down < box.bottom - LINE / 2 &&
      taken.every((other) => Math.abs(other.across - across) >= other.half + half || Math.abs(other.down - down) >= LINE);
    const coversItsPoint = side && Math.abs(across - x) < half; // at the edge
    const down = STEPS.slice(coversItsPoint ? 1 : 0).map((step) => y + (step * LINE) / 2).find(isFree);
    if (down === undefined || x < box.left || x > box.right) continue;
    taken.push({ across, down, half });
    if (side && Math.abs(down - y) > LINE / 2) {
      const end = Math.max(across - half, Math.min(x + 4 * side, across + half));
      layer.insert("path", ":first-child").attr("d", `M${x},${y}L${end},${down}`).attr("stroke", QUIET).attr("stroke-dasharray", "1 2");
    }
    const backing = layer.append("rect").attr("fill", "#fff").attr("opacity", 0.8).attr("rx", 3);
    backing.attr("x", across - half).attr("y", down - LINE / 2).attr("width", 2 * half).attr("height", LINE);
    layer.append("text").attr("x", across).attr("y", down + 4).attr("fill", INK).text(isolated(text)).append("title").text(title);
  }
}

// Each arrow is {name, x, y} from the origin, with a `level` if it stands for one of a label's.
function drawArrows(svg, arrows, x, y, box) {
  const layer = d3.select(svg).append("g").attr("stroke", INK).attr("fill", "none");
  const room = Math.min(170, (box.right - box.left) / 3);
  const labels = arrows.map(({ name, level, ...tip }) => {
    const [from, to] = [[x(0), y(0)], [x(tip.x), y(tip.y)]];
    const angle = Math.atan2(to[1] - from[1], to[0] - from[0]);
    const barb = (turn) => [to[0] - 7 * Math.cos(angle + turn), to[1] - 7 * Math.sin(angle + turn)];
    layer.append("path").attr("d", `M${from}L${to}M${barb(0.4)}L${to}L${barb(-0.4)}`).attr("opacity", 0.7);
    const ending = level == null ? "" : `=${shortened(level, room / 2)}`;
    const text = shortened(name, room - widthOf(ending)) + ending;
    return { text, title: level == null ? name : `${name}=${level}`, x: to[0], y: to[1] + 5 * Math.sin(angle), side: tip.x < 0 ? -1 : 1 };
  });
  drawLabels(svg, labels, box);
}

// The longest arrows on two components, from [{name, level, loadings}].
function longestArrows(features, across, up, most) {
  const arrows = features.map(({ loadings, ...names }) => ({ ...names, x: loadings[across], y: loadings[up] }));
  const length = (arrow) => Math.hypot(arrow.x, arrow.y);
  return d3.sort(arrows.filter((arrow) => length(arrow) > 0.1), (arrow) => -length(arrow)).slice(0, most);
}
