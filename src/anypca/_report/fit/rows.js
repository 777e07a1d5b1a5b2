// The rows: their names, scores and values, and each value's pull on a score. page.py packs them.

class Rows {
  static async load() {
    const rows = Object.assign(new Rows(), await unpacked("facts").json());
    for (const name of ["scores", "values"]) rows[name] = await unpackedArray(name, rows.areExact ? Float64Array : Float32Array);
    for (const name of ["slopes", "means"]) rows[name] = await unpackedArray(name, Float64Array);
    rows.sizes = await unpackedArray("sizes", Float32Array);
    rows.places = await unpackedRows("rows", rows.starts);
    // A number has one term in the regression of the scores, and a label has one for each level.
    rows.firstTerms = [0, ...d3.cumsum(rows.features, (_, feature) => rows.levels[feature]?.length || 1)];
    rows.plainFeatures = rows.features.map(plain);
    const size = rows.names.length;
    rows.components = rows.explained.map((_, component) => rows.scores.subarray(component * size, (component + 1) * size));
    return rows;
  }

  value(row, feature) {
    const end = this.starts[feature + 1];
    const entry = d3.bisectLeft(this.places, row, this.starts[feature], end);
    return entry < end && this.places[entry] === row ? this.values[entry] : 0;
  }

  column(feature) {
    const values = new Float64Array(this.names.length);
    for (let entry = this.starts[feature]; entry < this.starts[feature + 1]; entry++) values[this.places[entry]] = this.values[entry];
    return values;
  }

  shownValue(row, feature) {
    const value = this.value(row, feature);
    if (Number.isNaN(value)) return "gap";
    const digits = this.areDamped ? 3 : this.areExact ? 12 : 7;
    return this.levels[feature]?.[value] ?? String(Number(value.toPrecision(digits)));
  }

  // pulls.py gives the rule.
  pull(row, feature, component) {
    const [value, first, rank] = [this.value(row, feature), this.firstTerms[feature], this.components.length];
    if (Number.isNaN(value)) return 0;
    const terms = this.levels[feature]?.map((_, level) => Number(level === value)) ?? [this.sizes.length ? Math.log1p(value / this.sizes[row]) : value];
    return d3.sum(terms, (term, place) => (term - this.means[first + place]) * this.slopes[(first + place) * rank + component]);
  }

  // Those with all the words in their name, label, kept cells or opening, or else counted in their text.
  // A whole name comes first.
  find(query) {
    this.searched ??= this.names.map((name, row) => plain([name, this.openings?.[row], ...this.columns.map(({ cells }) => cells[row])].join("\n")));
    const [whole, words] = [plain(query), plain(query).split(/\s+/)];
    const terms = words.map((word) => (this.openings ? this.plainFeatures.indexOf(word) : -1));
    const has = (row, word, place) => this.searched[row].includes(word) || (terms[place] >= 0 && this.value(row, terms[place]) > 0);
    const rows = d3.range(this.names.length).filter((row) => words.every((word, place) => has(row, word, place)));
    const rank = (row) => (this.searched[row].startsWith(`${whole}\n`) ? 0 : `${this.searched[row]}\n`.includes(`\n${whole}\n`) ? 1 : 2);
    return d3.sort(rows, rank);
  }
}
