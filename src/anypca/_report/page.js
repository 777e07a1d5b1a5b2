// What the pages' scripts share. Users' text only ever enters a page as text nodes.

const [INK, QUIET, FAINT, POSITIVE, NEGATIVE] = ["#1d2530", "#566170", "#c5ccd6", "#2f6fb0", "#a83825"];
const byId = (id) => document.getElementById(id);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
// What <bdi> does, for plain text: a right-to-left name must not turn its neighbours round.
const isolated = (name) => `\u2068${name}\u2069`;
// Without accents or curly apostrophes, and of the same length, so that places carry over.
const folded = (text) => text.replace(/[\u00c0-\u024f\u1e00-\u1eff]/g, (letter) => letter.normalize("NFD")[0]).replaceAll("\u2019", "'");
const plain = (text) => folded(text.normalize("NFKC").toLowerCase());

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const bdi = (name) => element("bdi", {}, name);
const dot = (colour) => element("span", { className: "dot", style: `background: ${colour}` });
const button = (properties, onclick, ...children) => element("button", { type: "button", onclick, ...properties }, ...children);

// page.py packs these.
function unpacked(name) {
  const packed = atob(byId(`packed-${name}`).textContent);
  const bytes = new Uint8Array(packed.length);
  for (let place = 0; place < bytes.length; place++) bytes[place] = packed.charCodeAt(place);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

async function unpackedArray(name, Type) {
  const planes = new Uint8Array(await unpacked(name).arrayBuffer());
  const [width, bytes] = [Type.BYTES_PER_ELEMENT, new Uint8Array(planes.length)];
  for (let plane = 0, from = 0; plane < width; plane++) {
    for (let to = plane; to < bytes.length; to += width) bytes[to] = planes[from++];
  }
  return new Type(bytes.buffer);
}

// The rows of a sparse matrix's entries, from the gaps between those of each column.
async function unpackedRows(name, starts) {
  const rows = await unpackedArray(name, Uint32Array);
  for (let column = 0; column + 1 < starts.length; column++) {
    for (let entry = starts[column] + 1; entry < starts[column + 1]; entry++) rows[entry] += rows[entry - 1];
  }
  return rows;
}

// The view is kept in the address, so that Back, a reload and a link all work.
const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function setView(values, isStep) {
  const kept = Object.entries(values).filter(([, value]) => (value ?? "") !== "");
  history[isStep ? "pushState" : "replaceState"]({ isStep }, "", `#${new URLSearchParams(kept)}`);
}

// Calls `search` when the typing pauses, and moves on to what was found after Enter.
function searchWhileTyping(search) {
  let pause;
  byId("search").addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(search, 150);
  });
  byId("search-form").addEventListener("submit", async (event) => {
    event.preventDefault();
    clearTimeout(pause);
    await search();
    byId("found").focus();
  });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  event.preventDefault(); // the address holds the view
  const section = Object.assign(byId(link.hash.slice(1)), { tabIndex: -1 });
  section.focus({ preventScroll: true });
  section.scrollIntoView();
});

document.head.append(element("script", {}, await unpacked("library").text()));
