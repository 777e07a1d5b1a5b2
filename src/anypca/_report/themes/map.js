// The map: a dot for each document, which the pointer and the arrow keys can reach.

const MARGIN = 16;
const REACH = 14; // of the pointer, in pixels
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

class DocumentMap {
  constructor(corpus, open) {
    this.corpus = corpus;
    this.canvas = document.getElementById("map");
    this.tip = document.getElementById("tip");
    this.picture = document.createElement("canvas"); // the dots, drawn once for many pointings
    this.all = Array.from(corpus.titles.keys()).filter((row) => corpus.strongest[row] >= 0);
    this.shown = this.all;
    this.current = null;
    const pointAt = (event) => this.point(this.nearest(event.offsetX, event.offsetY, REACH));
    this.canvas.addEventListener("pointermove", pointAt);
    this.canvas.addEventListener("pointerleave", () => this.point(null));
    this.canvas.addEventListener("blur", () => this.point(null));
    this.canvas.addEventListener("click", (event) => {
      pointAt(event);
      if (this.current !== null) open(this.current);
    });
    this.canvas.addEventListener("keydown", (event) => {
      if (event.key in ARROWS) this.step(...ARROWS[event.key], event.shiftKey);
      else if (event.key === "Enter" && this.current !== null) open(this.current);
      else return;
      event.preventDefault();
    });
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  x(row) {
    return MARGIN + (this.corpus.places[2 * row] / this.corpus.placeSteps) * (this.width - 2 * MARGIN);
  }

  y(row) {
    return MARGIN + (this.corpus.places[2 * row + 1] / this.corpus.placeSteps) * (this.height - 2 * MARGIN);
  }

  // Only these keep their colours and can be reached. Without `rows`, all can.
  show(rows) {
    this.shown = rows ? rows.filter((row) => this.corpus.strongest[row] >= 0) : this.all;
    this.draw();
  }

  draw() {
    const { canvas, picture, corpus } = this;
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    picture.width = canvas.width = Math.max(1, this.width * devicePixelRatio);
    picture.height = canvas.height = Math.max(1, this.height * devicePixelRatio);
    const pen = picture.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    if (this.shown !== this.all) this.dots(pen, this.all, "#e1e5ea", this.all.length);
    pen.globalAlpha = 0.8;
    this.byTheme(this.shown).forEach((rows, theme) => this.dots(pen, rows, corpus.themes[theme].colour, this.shown.length));
    pen.globalAlpha = 1;
    this.label(pen);
    this.point(null);
  }

  byTheme(rows) {
    const groups = this.corpus.themes.map(() => []);
    for (const row of rows) groups[this.corpus.strongest[row]].push(row);
    return groups;
  }

  dots(pen, rows, colour, crowd) {
    const radius = Math.min(4.5, Math.max(0.7, this.width / 6 / Math.sqrt(crowd)));
    pen.fillStyle = colour;
    for (const row of rows) {
      if (radius < 1.5) {
        pen.fillRect(this.x(row) - radius, this.y(row) - radius, 2 * radius, 2 * radius);
      } else {
        pen.beginPath();
        pen.arc(this.x(row), this.y(row), radius, 0, 2 * Math.PI);
        pen.fill();
      }
    }
  }

  // Colour alone must not tell the themes apart. A name that would cover another becomes a number.
  label(pen) {
    const median = (values) => Float32Array.from(values).sort()[values.length >> 1];
    const taken = [];
    Object.assign(pen, { font: "600 13px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    Object.assign(pen, { fillStyle: "#1d2530", strokeStyle: "#fffd", lineWidth: 4, lineJoin: "round" });
    this.byTheme(this.all).forEach((rows, theme) => {
      if (!rows.length) return;
      const middle = median(rows.map((row) => this.x(row)));
      const y = Math.max(8, median(rows.map((row) => this.y(row))) - 12); // a lone dot stays in sight
      const name = `${theme + 1} ${this.corpus.themes[theme].name.split(", ")[0]}`;
      for (const text of [name, `${theme + 1}`]) {
        const half = pen.measureText(text).width / 2 + 3;
        const x = Math.min(Math.max(middle, half), this.width - half);
        if (taken.some((one) => Math.abs(one.x - x) < one.half + half && Math.abs(one.y - y) < 15)) continue;
        taken.push({ x, y, half });
        pen.strokeText(text, x, y);
        pen.fillText(text, x, y);
        break;
      }
    });
  }

  nearest(x, y, reach = Infinity, accepts = () => true) {
    let [best, least] = [null, reach ** 2];
    for (const row of this.shown) {
      const across = this.x(row) - x;
      const down = this.y(row) - y;
      if (across ** 2 + down ** 2 < least && accepts(across, down)) [best, least] = [row, across ** 2 + down ** 2];
    }
    return best;
  }

  // To the nearest dot that lies this way. With Shift the step is a long one.
  step(right, down, isLong) {
    if (this.current === null) return this.point(this.nearest(this.width / 2, this.height / 2));
    const shortest = isLong ? 60 : 2;
    const liesThisWay = (x, y) => x * right + y * down >= Math.max(shortest, Math.abs(x * down + y * right) / 2);
    this.point(this.nearest(this.x(this.current), this.y(this.current), Infinity, liesThisWay) ?? this.current);
  }

  point(row) {
    const { canvas, tip, corpus } = this;
    const pen = canvas.getContext("2d");
    pen.resetTransform();
    pen.clearRect(0, 0, canvas.width, canvas.height);
    pen.drawImage(this.picture, 0, 0);
    this.current = row;
    tip.hidden = row === null;
    canvas.style.cursor = row === null ? "" : "pointer";
    if (row === null) return;
    const [x, y, theme] = [this.x(row), this.y(row), corpus.strongest[row]];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.lineWidth = 2;
    pen.beginPath();
    pen.arc(x, y, 6, 0, 2 * Math.PI);
    pen.stroke();
    const share = Math.round(100 * corpus.share(row, theme));
    tip.textContent = `${corpus.title(row)}\n${share}% ${corpus.themes[theme].name}`;
    tip.style.left = `${x < this.width / 2 ? x + 10 : x - 10 - tip.offsetWidth}px`;
    tip.style.top = `${y < this.height / 2 ? y + 10 : y - 10 - tip.offsetHeight}px`;
  }
}
