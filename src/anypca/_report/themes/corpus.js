// The documents: unpacking them, and searching them. payload.py packs them.

// Scripts that put no spaces between words are searched anywhere, and others at a word's start.
const WITHOUT_SPACES = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
const LETTER = "[\\p{L}\\p{M}\\p{N}]";
const IS_LETTER = new RegExp(LETTER, "u");

// The words of a search, and its quoted phrases. Signs that belong to a name, as in C++, stay.
function typedTerms(query) {
  const parts = plain(query).split(/["\u201c-\u201f\u00ab\u00bb]/);
  const words = (part) => part.split(/[\s,]+/).map((word) => word.replace(/^[\u2018'(\u00bf\u00a1]+|['.?!;:)]+$/g, ""));
  return parts.flatMap((part, place) => (place % 2 ? words(part).filter(Boolean).join(" ") : words(part))).filter(Boolean);
}

function beginsAWord(text, word) {
  for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1)) {
    if (at === 0 || !IS_LETTER.test(text[at - 1]) || WITHOUT_SPACES.test(word[0])) return true;
  }
  return false;
}

// Matches, in folded text, the words that begin with one of `beginnings`, or that are one of `words`.
// A phrase is matched whole.
function wordPattern(beginnings, words) {
  const source = (word, ending) => {
    const literal = folded(word).replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
    if (WITHOUT_SPACES.test(word)) return literal.replaceAll(" ", "\\s*");
    return `(?<!${LETTER})${literal.replaceAll(" ", "[\\s-]+")}${ending}`;
  };
  const sources = [
    ...beginnings.map((word) => source(word, word.includes(" ") ? `(?!${LETTER})` : `${LETTER}*`)),
    ...[...words].sort((one, other) => other.length - one.length).map((word) => source(word, `(?!${LETTER})`)),
  ];
  return new RegExp(sources.join("|") || "(?!)", "giu");
}

class Corpus {
  static async load() {
    const corpus = Object.assign(new Corpus(), await unpacked("facts").json());
    const places = await unpackedArray("places", Float32Array);
    [corpus.x, corpus.y] = [places.subarray(0, corpus.size), places.subarray(corpus.size)];
    corpus.shares = await unpackedArray("shares", Uint8Array);
    return corpus;
  }

  get size() {
    return this.titles.length;
  }

  // With the document's groups, if another has the same title.
  title(row) {
    return [this.titles[row], this.suffixes[row]].filter(Boolean).map(isolated).join(" · ");
  }

  share(row, theme) {
    return this.shares[row * this.themes.length + theme] / this.shareSteps;
  }

  // The texts are most of the page, so the map does not wait for them.
  loadTexts() {
    this.loading ??= (async () => {
      Object.assign(this, await unpacked("texts").json());
      this.index = await unpackedRows("index", this.starts);
      this.searched = this.texts.map((text, row) => plain(`${this.titles[row]}.\n${text}`));
    })();
    return this.loading;
  }

  // Marks the documents whose words, beyond the text that the page holds, begin with `word`.
  indexed(word) {
    const { index, starts } = this;
    const found = new Uint8Array(this.size);
    this.terms.forEach((term, place) => {
      if (!beginsAWord(term, word)) return;
      for (const row of index.subarray(starts[place], starts[place + 1])) found[row] = 1;
    });
    return found;
  }

  // The documents that have all of `words`, and a tenth or more of `theme` if one is given.
  find(words, theme) {
    let rows = Array.from(this.titles.keys());
    if (theme !== null) {
      rows = rows.filter((row) => this.share(row, theme) >= 0.1 || this.strongest[row] === theme);
    }
    for (const word of words) {
      const [indexed, phrase] = [this.indexed(word), word.includes(" ") && wordPattern([word], [])];
      const has = (text) => (phrase ? text.search(phrase) >= 0 : beginsAWord(text, word));
      rows = rows.filter((row) => indexed[row] || has(this.searched[row]));
    }
    if (theme !== null) return rows.sort((one, other) => this.share(other, theme) - this.share(one, theme));
    // First those that have the words side by side, the earlier the better. The title comes first.
    const phrase = words.join(" ");
    const places = new Uint32Array(this.size);
    for (const row of rows) places[row] = this.searched[row].indexOf(phrase); // -1 becomes the largest
    return rows.sort((one, other) => places[one] - places[other]);
  }
}
