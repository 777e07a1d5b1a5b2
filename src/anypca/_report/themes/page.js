// The list of documents and the reader.

const PAGE_SIZE = 10;
const SNIPPET = 240; // characters
const NO_THEME = { name: "None", colour: "#9aa3ad" };
const percent = (share) => `${Math.round(100 * share)}%`;

function marked(text, pattern) {
  const parts = document.createDocumentFragment();
  let done = 0;
  for (const found of folded(text).matchAll(pattern)) {
    parts.append(text.slice(done, found.index));
    done = found.index + found[0].length;
    parts.append(element("mark", {}, text.slice(found.index, done)));
  }
  parts.append(text.slice(done));
  return parts;
}

const corpus = await Corpus.load();
function describe(row) {
  const theme = corpus.strongest[row];
  const facts = theme < 0 ? "No clear theme" : `${percent(corpus.share(row, theme))} ${isolated(corpus.themes[theme].name)}`;
  return `${corpus.title(row)}\n${facts}`;
}
const map = new RowMap(byId("map"), describe, (row) => go({ document: row }));
const list = { words: [], theme: null, rows: [], asked: " " };

// Colour alone must not tell the themes apart, so each is named at its middle.
const middles = d3.rollup(corpus.titles.keys(), (rows) => [corpus.x, corpus.y].map((places) => d3.median(rows, (row) => places[row])), (row) => corpus.strongest[row]);

function nameThemes(svg, x, y) {
  const labels = corpus.themes.flatMap(({ name }, theme) => {
    if (!middles.has(theme)) return [];
    const [across, up] = middles.get(theme);
    return { text: shortened(`${theme + 1} ${name.split(", ")[0]}`, 150), x: x(across), y: y(up) - 12 }; // a lone dot stays in sight
  });
  drawLabels(svg, labels, svg.box);
}

function showMap(found) {
  const legend = corpus.themes.map(({ name, colour }, theme) => ({ name: `${theme + 1} ${name}`, colour }));
  if (corpus.strongest.includes(-1)) legend.push(NO_THEME);
  const colouring = { title: "Strongest theme", legend, colourOf: (row) => legend.at(corpus.strongest[row]).colour };
  map.show({ x: corpus.x, y: corpus.y, colouring, found, annotate: nameThemes });
}

// Opening a document is a step in the history. Other changes take the place of the last.
function go(changes) {
  const { q, theme } = view();
  setView({ q, theme, ...changes }, "document" in changes);
  return show();
}

async function show() {
  await corpus.loadTexts();
  const { q = "", theme = "", document: row, marked: own, passage } = view();
  if (list.asked !== `${theme} ${q}`) showList(q, corpus.themes[theme - 1] ? theme - 1 : null);
  list.asked = `${theme} ${q}`;
  if (corpus.texts[row] === undefined) byId("reader").close();
  else read(Number(row), corpus.themes[own - 1] ? own - 1 : undefined, passage?.split("-").map(Number));
}

function patternFor(theme) {
  const showsTheme = theme >= 0 && !list.words.length;
  return wordPattern(list.words, showsTheme ? corpus.themes[theme].words : []);
}

function themeShare(row, theme) {
  const { name, colour } = corpus.themes[theme];
  return [dot(colour), `${percent(corpus.share(row, theme))} `, bdi(name)];
}

function read(row, theme = list.theme ?? corpus.strongest[row], [start, end] = []) {
  const themes = Array.from(corpus.themes.keys()).filter((own) => corpus.share(row, own) >= 0.03);
  themes.sort((one, other) => corpus.share(row, other) - corpus.share(row, one));
  byId("reader-title").textContent = corpus.title(row);
  byId("reader-details").textContent = [`Row ${corpus.ids[row]}`, corpus.details[row]].filter(Boolean).join(" · ");
  byId("reader-shares").replaceChildren(...themes.map((own) => element("li", {}, ...themeShare(row, own))));
  const [text, pattern] = [corpus.texts[row], patternFor(theme)];
  const passage = start < text.length && element("span", { className: "passage" }, marked(text.slice(start, end), pattern));
  const parts = passage ? [marked(text.slice(0, start), pattern), passage, marked(text.slice(end), pattern)] : [marked(text, pattern)];
  byId("reader-text").replaceChildren(...parts);
  byId("reader").showModal();
  byId("reader").scrollTop = 0;
  if (passage) passage.scrollIntoView();
  else if (list.words.length) byId("reader-text").querySelector("mark")?.scrollIntoView({ block: "center" });
}

function entry(row) {
  const [whole, theme] = [corpus.texts[row], list.theme ?? corpus.strongest[row]];
  const text = whole.startsWith(corpus.titles[row]) ? whole.slice(corpus.titles[row].length) : whole;
  const pattern = patternFor(theme);
  const hit = folded(text).search(pattern);
  const start = hit < SNIPPET / 2 ? 0 : Math.min(hit, text.indexOf(" ", hit - SNIPPET / 4) + 1 || hit);
  const snippet = (start ? "… " : "") + text.slice(start, start + SNIPPET) + (start + SNIPPET < text.length ? "…" : "");
  const title = button({ className: "link" }, () => go({ document: row }), bdi(corpus.titles[row]));
  const details = corpus.details[row] ? [" · ", bdi(corpus.details[row])] : [];
  const facts = element("span", { className: "quiet small" }, ...(theme < 0 ? [] : themeShare(row, theme)), ...details);
  return element("li", {}, title, " ", facts, element("p", { dir: "auto" }, marked(snippet, pattern)));
}

function showMore() {
  const results = byId("results");
  const entries = list.rows.slice(results.childElementCount, results.childElementCount + PAGE_SIZE).map(entry);
  results.append(...entries);
  byId("more").hidden = results.childElementCount >= list.rows.length;
  return entries;
}

function showList(query, theme) {
  Object.assign(list, { theme, words: typedTerms(query) });
  const isNarrowed = list.words.length > 0 || list.theme !== null;
  list.rows = isNarrowed ? corpus.find(list.words, list.theme) : [];
  for (const choice of document.querySelectorAll("[data-theme]")) choice.ariaPressed = Number(choice.dataset.theme) === list.theme;
  byId("found").textContent =
    counted(list.rows.length, "document") +
    (list.words.length ? ` with ${/["\u201c]/.test(query) ? query : `“${query}”`}` : "") +
    (list.theme === null ? "" : ` in theme ${list.theme + 1}: ${corpus.themes[list.theme].name}`);
  byId("documents").hidden = !isNarrowed;
  byId("results").replaceChildren();
  showMore();
  showMap(isNarrowed ? list.rows : null);
}

async function listTheme(number) {
  byId("search").value = "";
  await search({ theme: number });
  byId(number === null ? "search" : "found").focus();
}

const search = (changes = {}) => go({ q: byId("search").value.trim(), ...changes });

searchWhileTyping(search);
byId("more").addEventListener("click", () => showMore()[0]?.querySelector("button").focus());
byId("clear").addEventListener("click", () => listTheme(null));
byId("reader").addEventListener("click", ({ clientX, clientY, currentTarget, target }) => {
  const box = currentTarget.getBoundingClientRect();
  const isOutside = clientX < box.left || clientX > box.right || clientY < box.top || clientY > box.bottom;
  if (target === currentTarget && isOutside) currentTarget.close();
});
byId("reader").addEventListener("close", () => {
  if (byId("reader").open || !view().document) return;
  if (history.state?.isStep) history.back();
  else go({});
});
document.addEventListener("click", async (event) => {
  const { theme, openTheme, ...opened } = event.target.closest("button")?.dataset ?? {};
  if (opened.document) go(opened);
  if (openTheme) listTheme(Number(openTheme) + 1);
  if (theme) {
    await search({ theme: list.theme === Number(theme) ? null : Number(theme) + 1 });
    byId("found").scrollIntoView({ block: "nearest" });
  }
});

function followAddress() {
  byId("search").value = view().q ?? "";
  show();
}

showMap(null);
addEventListener("popstate", followAddress);
if (location.hash) followAddress();
else setTimeout(() => corpus.loadTexts(), 100);
