// The list of documents and the reader. Users' text only ever enters the page as text nodes.

const PAGE_SIZE = 10;
const SNIPPET = 240; // characters
const byId = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function marked(text, pattern) {
  const parts = document.createDocumentFragment();
  let done = 0;
  for (const found of text.matchAll(pattern)) {
    parts.append(text.slice(done, found.index), element("mark", {}, found[0]));
    done = found.index + found[0].length;
  }
  parts.append(text.slice(done));
  return parts;
}

const corpus = await Corpus.load();
const map = new DocumentMap(corpus, read);
const list = { words: [], theme: null, rows: [] };

function patternFor(theme) {
  const showsTheme = theme >= 0 && !list.words.length;
  return wordPattern(list.words, showsTheme ? corpus.themes[theme].words : []);
}

function themeShare(row, theme) {
  const { name, colour } = corpus.themes[theme];
  const dot = element("span", { className: "dot", style: `background: ${colour}` });
  return [dot, `${percent(corpus.share(row, theme))} `, element("bdi", {}, name)];
}

async function read(row, theme = list.theme ?? corpus.strongest[row]) {
  await corpus.loadTexts();
  const themes = Array.from(corpus.themes.keys()).filter((own) => corpus.share(row, own) >= 0.03);
  themes.sort((one, other) => corpus.share(row, other) - corpus.share(row, one));
  byId("reader-title").textContent = corpus.titles[row];
  byId("reader-details").textContent = [`Row ${corpus.ids[row]}`, corpus.details[row]].filter(Boolean).join(" · ");
  byId("reader-shares").replaceChildren(...themes.map((own) => element("li", {}, ...themeShare(row, own))));
  byId("reader-text").replaceChildren(marked(corpus.texts[row], patternFor(theme)));
  byId("reader").showModal();
  byId("reader").scrollTop = 0;
}

function entry(row) {
  const [whole, theme] = [corpus.texts[row], list.theme ?? corpus.strongest[row]];
  const text = whole.startsWith(corpus.titles[row]) ? whole.slice(corpus.titles[row].length) : whole;
  const pattern = patternFor(theme);
  const hit = text.search(pattern);
  const start = hit < SNIPPET / 2 ? 0 : Math.min(hit, text.indexOf(" ", hit - SNIPPET / 4) + 1 || hit);
  const snippet = (start ? "… " : "") + text.slice(start, start + SNIPPET) + (start + SNIPPET < text.length ? "…" : "");
  const title = element("button", { type: "button", className: "link" }, element("bdi", {}, corpus.titles[row]));
  title.addEventListener("click", () => read(row));
  const details = corpus.details[row] ? [" · ", element("bdi", {}, corpus.details[row])] : [];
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

let pause;
async function refresh() {
  clearTimeout(pause);
  await corpus.loadTexts();
  const query = byId("search").value.trim();
  list.words = plain(query).split(/[\s",]+/).filter(Boolean);
  const isNarrowed = list.words.length > 0 || list.theme !== null;
  list.rows = isNarrowed ? corpus.find(list.words, list.theme) : [];
  for (const button of document.querySelectorAll("[data-theme]")) {
    button.ariaPressed = Number(button.dataset.theme) === list.theme;
  }
  byId("found").textContent =
    `${list.rows.length.toLocaleString("en")} document${list.rows.length === 1 ? "" : "s"}` +
    (list.words.length ? ` with “${query}”` : "") +
    (list.theme === null ? "" : ` in theme ${list.theme + 1}: ${corpus.themes[list.theme].name}`);
  byId("documents").hidden = !isNarrowed;
  byId("results").replaceChildren();
  showMore();
  map.show(isNarrowed ? list.rows : null);
}

async function listTheme(theme) {
  [list.theme, byId("search").value] = [theme, ""];
  await refresh();
  byId(theme === null ? "search" : "found").focus();
}

byId("search").addEventListener("input", () => {
  clearTimeout(pause);
  pause = setTimeout(refresh, 150);
});
byId("search-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  await refresh();
  byId("found").focus();
});
byId("more").addEventListener("click", () => showMore()[0]?.querySelector("button").focus());
byId("clear").addEventListener("click", () => listTheme(null));
byId("reader").addEventListener("click", ({ clientX, clientY, currentTarget, target }) => {
  const box = currentTarget.getBoundingClientRect();
  const isOutside = clientX < box.left || clientX > box.right || clientY < box.top || clientY > box.bottom;
  if (target === currentTarget && isOutside) currentTarget.close();
});
document.addEventListener("click", (event) => {
  const { theme, openTheme, document: row, marked: markedTheme } = event.target.closest("button")?.dataset ?? {};
  if (row) read(Number(row), Number(markedTheme));
  if (openTheme) listTheme(Number(openTheme));
  if (theme) {
    list.theme = list.theme === Number(theme) ? null : Number(theme);
    refresh();
  }
});
setTimeout(() => corpus.loadTexts(), 100);
