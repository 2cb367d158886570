// A folder of tiles. Each shows its class as labels come, but they change places only when asked to.
import { $, element, whenChanged } from "./dom.js";
import { NONE } from "./server.js";

const PAGE = 120;

export class GalleryView {
  constructor(field, told, view, page) {
    Object.assign(this, { field, names: told.names, page });
    $("#filter").onchange = $("#resort").onclick = () => this.sort();
    $("#more").onclick = () => this.extend();
    this.offerFilters();
    this.sort();
    page.looked({ row: 0, column: 0, zoom: 0 });
  }

  close() {}

  point() {}

  offerFilters() {
    const { names } = this.page.map, filter = $("#filter"), chosen = filter.value;
    const choices = { all: "All tiles", unsure: "Least sure first", labelled: "Labelled" };
    for (const name of names) choices[`is ${name}`] = `Called ${name}`;
    whenChanged("filters", choices, () => {
      filter.replaceChildren(...Object.entries(choices).map(([value, text]) => new Option(text, value, false, value === chosen)));
    });
  }

  sort() {
    const { classes, doubt, labels, names } = this.page.map, filter = $("#filter").value, every = [...this.names.keys()];
    const byDoubt = cells => cells.filter(cell => !labels.has(cell)).sort((one, other) => doubt[other] - doubt[one]);
    if (filter === "all") this.order = every;
    else if (filter === "labelled") this.order = [...labels.keys()].sort((one, other) => labels.get(one) - labels.get(other));
    else this.order = byDoubt(every.filter(cell => filter === "unsure" || `is ${names[classes[cell]]}` === filter));
    $("#tiles").replaceChildren();
    $("#gallery").scrollTop = 0;
    this.extend();
  }

  extend() {
    const start = $("#tiles").children.length;
    for (const cell of this.order.slice(start, start + PAGE)) {
      const picture = element("img", { src: `api/fields/${this.field}/cells/${cell}/small.jpg`, alt: "Unreadable", loading: "lazy" });
      const onclick = () => this.page.label([cell]);
      $("#tiles").append(element("button", { cell, title: this.names[cell], onclick }, picture, element("span")));
    }
    $("#more").hidden = start + PAGE >= this.order.length;
    this.redraw();
  }

  show() {
    $("#gallery").classList.toggle("asking", this.page.tool === "ask");
    this.offerFilters();
    this.redraw();
  }

  redraw() {
    const { classes, labels, names, colours } = this.page.map;
    for (const tile of $("#tiles").children) {
      const labelled = labels.has(tile.cell), own = labels.get(tile.cell) ?? classes[tile.cell] ?? NONE;
      tile.classList.toggle("labelled", labelled);
      tile.classList.toggle("pending", this.page.pending.has(tile.cell));
      tile.style.setProperty("--colour", colours[own] ?? "");
      tile.lastChild.textContent = own === NONE ? "" : labelled ? `✓ ${names[own]}` : `${names[own]}?`;
    }
  }
}
