// The map of a fit, its controls, and the panel that finds and explains a row.

const PAGE_SIZE = 8;
const MOST_PULLS = 6;
const MOST_ARROWS = 12;
const MOST_OFFERED = 200;

const rows = await Rows.load();
const noun = rows.openings ? "word" : "column";
const rowNumbers = Float32Array.from(rows.names, fromOne);
const title = (row) => (/^\d+$/.test(rows.names[row]) ? `Row ${rows.names[row]}` : rows.names[row]);
const details = (row) => rows.columns.filter(({ cells }) => cells[row]).map(({ name, cells }) => `${isolated(name)}: ${isolated(cells[row])}`);

function describe(row) {
  const { colour } = shown;
  const feature = colour.startsWith("f") && Number(colour.slice(1));
  const value = feature === false ? [] : [`${isolated(rows.features[feature])}: ${isolated(rows.shownValue(row, feature))}`];
  return [isolated(title(row)), rows.openings?.[row], ...details(row), ...value].filter(Boolean).join("\n");
}

const map = new RowMap(byId("map"), describe, (row) => choose(row));
// A column of ids, or one with a single value, would say nothing as colours.
const firstColouring = `c${rows.columns.findIndex(({ groups }) => groups.length > 1 && groups.length <= rows.names.length / 2)}`;
const shown = { query: null, found: null, colour: null };

// In the address, a colouring is "c" and a kept column's place, "f" and a feature's, or "unusual".
function colouringFor(key) {
  const place = Number(key.slice(1));
  if (key === "unusual") {
    const isOnTop = (row) => row in rows.unusual;
    const codes = rows.names.map((_, row) => Number(isOnTop(row)));
    return { ...byGroups({ name: "Unusual rows", groups: ["usual", "unusual"], codes }), isOnTop };
  }
  if (!/^[cf](0|[1-9]\d*)$/.test(key)) return null;
  if (key[0] === "c" && rows.columns[place]) return byGroups(rows.columns[place]);
  if (key[0] === "c" || rows.features[place] === undefined) return null;
  const [name, values, levels] = [rows.features[place], rows.column(place), rows.levels[place]];
  return levels ? byGroups({ name, groups: levels, isOrdered: rows.ordered.includes(place), codes: Array.from(values, (code) => (code >= 0 ? code : -1)) }) : byValues(name, values);
}

function showColouring(key) {
  if (key === shown.colour) return;
  const colouring = colouringFor(key);
  Object.assign(shown, { colour: colouring ? key : "none", colouring: colouring ?? IN_ONE_COLOUR });
  if (colouring && !byId("colour").querySelector(`[value="${key}"]`)) byId("features").append(new Option(colouring.title, key));
  byId("colour").value = shown.colour;
  byId("legend").replaceChildren(...legendEntries(shown.colouring));
}

// An arrow points where its column rises fastest on the screen, however the axes are stretched. All
// share one factor, by which the longest reaches most of the way to the map's edge.
function biplot(across, up) {
  return (svg, x, y, isZoomed) => {
    const [perX, perY] = [[x, across], [y, up]].map(([scale, place]) => {
      const spread = d3.deviation(rows.components[place]);
      return spread / (scale(spread) - scale(0)) ** 2;
    });
    const arrows = longestArrows(rows.arrows, across, up, MOST_ARROWS).map((arrow) => ({ ...arrow, x: arrow.x * perX, y: arrow.y * perY }));
    // They begin at the average row, which is not the origin for every method.
    const [fromX, fromY] = [[x, across], [y, up]].map(([scale, place]) => {
      const mean = d3.mean(rows.components[place]);
      return scale.copy().domain(scale.domain().map((edge) => edge - mean));
    });
    const room = (scale, step) => (step ? Math.max(0, ...scale.domain().map((edge) => edge / step)) : Infinity);
    const factor = 0.8 * d3.min(arrows, (arrow) => Math.min(room(fromX, arrow.x), room(fromY, arrow.y)));
    if (!isZoomed && factor > 0) drawArrows(svg, arrows.map((arrow) => ({ ...arrow, x: factor * arrow.x, y: factor * arrow.y })), fromX, fromY, svg.box);
  };
}

function show() {
  const [first = 0, second] = rows.live;
  const asked = { q: "", colour: firstColouring, arrows: byId("arrows").defaultChecked ? "1" : "0", ...view() };
  // Components count from 1 in the address, and 0 stands for the rows' order.
  const component = (given, usual) => (given === "0" || rows.components[given - 1] ? given - 1 : usual);
  const axes = [component(asked.x, second === undefined ? -1 : first), component(asked.y, second ?? first)];
  [byId("across").value, byId("up").value] = axes.map((place) => place + 1);
  byId("arrows").checked = asked.arrows === "1";
  const chosen = rows.names[asked.row - 1] === undefined ? null : asked.row - 1;
  showColouring(asked.colour);
  showFound(asked.q);
  explain(chosen, [...new Set(axes)].filter((place) => place >= 0));
  const [x, y] = axes.map((place) => rows.components[place] ?? rowNumbers);
  const captions = axes.map((place) => (place < 0 ? "Row" : `Component ${place + 1} (${d3.format(".1%")(rows.explained[place])})`));
  const annotate = asked.arrows === "1" && !axes.includes(-1) ? biplot(...axes) : null;
  map.show({ x, y, captions, annotate, chosen, found: shown.found, colouring: shown.colouring });
}

// Choosing a row is a step in the history. Other changes take the place of the last.
function go(changes) {
  setView({ ...view(), ...changes }, Boolean(changes.row));
  show();
}

function choose(row) {
  go({ row: row + 1 });
  byId("row").scrollIntoView({ block: "nearest" });
}

function showFound(query) {
  if (query === shown.query) return;
  Object.assign(shown, { query, found: query ? rows.find(query) : null });
  byId("matches").hidden = !query;
  byId("found").textContent = query && `${counted(shown.found.length, "row")} with “${isolated(query)}”`;
  byId("results").replaceChildren();
  if (query) showMore();
}

function showMore() {
  const done = byId("results").childElementCount;
  const entries = shown.found.slice(done, done + PAGE_SIZE).map((row) => {
    const about = element("span", { className: "quiet small" }, [rows.openings?.[row], ...details(row)].filter(Boolean).join(" · "));
    return element("li", {}, button({ className: "link" }, () => chooseAndFocus(row), bdi(title(row))), " ", about);
  });
  byId("results").append(...entries);
  byId("more").hidden = done + entries.length >= shown.found.length;
  return entries;
}

function chooseAndFocus(row) {
  choose(row);
  byId("row-title").focus();
}

function explain(row, components) {
  byId("row").hidden = row === null;
  byId("no-row").hidden = row !== null;
  if (row === null) return;
  byId("row-title").textContent = title(row);
  byId("row-details").textContent = [rows.openings?.[row], ...details(row)].filter(Boolean).join(" · ");
  byId("row-unusual").hidden = !(row in rows.unusual);
  byId("row-blame").textContent = rows.unusual[row] ? `, most of all in ${isolated(rows.unusual[row])}` : "";
  byId("row-pulls").replaceChildren(...components.map((component) => pullTable(row, component)));
}

function pullTable(row, component) {
  const scores = rows.components[component];
  const [signed, least] = [d3.format(`+${rows.formats[component]}`), d3.deviation(scores) / 200];
  const shows = (pull) => Math.abs(pull) >= least && /[1-9]/.test(signed(pull));
  const pulls = rows.features.map((_, feature) => rows.pull(row, feature, component));
  const strongest = d3.sort(pulls.keys(), (feature) => -Math.abs(pulls[feature])).slice(0, MOST_PULLS).filter((feature) => shows(pulls[feature]));
  const lines = strongest.map((feature) => [bdi(rows.features[feature]), bdi(rows.shownValue(row, feature)), pulls[feature]]);
  const rests = [
    [`The other ${noun}s`, d3.sum(pulls) - d3.sum(lines, (line) => line[2])],
    ["The average row", d3.mean(scores)],
    ["Left over", scores[row] - d3.mean(scores) - d3.sum(pulls)],
  ];
  for (const [name, pull] of rests) {
    if (shows(pull)) lines.push([element("span", { className: "quiet" }, name), "", pull]);
  }
  const longest = d3.max(lines, (line) => Math.abs(line[2]));
  const cell = (tag, ...children) => element(tag, {}, ...children);
  const bar = (pull) => element("td", { className: pull < 0 ? "pull low" : "pull", style: `--share: ${Math.abs(pull) / longest}` }, signed(pull));
  const heading = [`Component ${component + 1}: `, element("b", {}, signed(scores[row]))];
  return element("table", {}, cell("caption", ...heading),
    element("tr", { className: "quiet" }, ...[noun[0].toUpperCase() + noun.slice(1), rows.areDamped ? "Damped count" : "Value", "Pull"].map((name) => cell("th", name))),
    ...lines.map(([name, value, pull]) => cell("tr", cell("th", name), cell("td", value), bar(pull))));
}

byId("kept")?.append(...rows.columns.map(({ name }, place) => new Option(name, `c${place}`)));
const isListed = new Set(rows.arrows.map(({ column }) => column));
const offered = d3.range(rows.features.length).filter((feature) => rows.features.length <= MOST_OFFERED || isListed.has(rows.inputs[feature]));
byId("features").append(...offered.map((feature) => new Option(rows.features[feature], `f${feature}`)));

// Among thousands of genes or words, the list offers those that begin with what is typed.
byId("feature")?.addEventListener("input", ({ target }) => {
  const typed = plain(target.value.trim());
  const begun = rows.features.filter((_, feature) => rows.plainFeatures[feature].startsWith(typed));
  byId("feature-names").replaceChildren(...begun.slice(0, 20).map((name) => new Option(name)));
  const feature = rows.features.includes(target.value) ? rows.features.indexOf(target.value) : rows.plainFeatures.indexOf(typed);
  byId("feature-absent").textContent = begun.length ? "" : "The page holds no feature of that name.";
  if (feature >= 0) go({ colour: `f${feature}` });
});
byId("controls").addEventListener("submit", (event) => event.preventDefault());
for (const [id, key] of [["across", "x"], ["up", "y"], ["colour", "colour"]]) {
  byId(id).addEventListener("change", ({ target }) => go({ [key]: target.value }));
}
byId("arrows").addEventListener("change", ({ target }) => go({ arrows: Number(target.checked) }));
byId("more").addEventListener("click", () => showMore()[0]?.querySelector("button").focus());
searchWhileTyping(() => go({ q: byId("search").value.trim() }));
for (const link of document.querySelectorAll("[data-row]")) link.onclick = () => chooseAndFocus(Number(link.dataset.row));
for (const link of document.querySelectorAll("[data-input]")) {
  const feature = rows.inputs.indexOf(Number(link.dataset.input));
  link.disabled = feature < 0;
  link.onclick = () => {
    go({ colour: `f${feature}`, ...(link.dataset.component === byId("up").value ? {} : { x: link.dataset.component }) });
    byId("colour").focus();
  };
}

function followAddress() {
  byId("search").value = view().q ?? "";
  show();
}

addEventListener("popstate", followAddress);
followAddress();
