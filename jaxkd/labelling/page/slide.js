// A slide in Leaflet, with the map and the labels over it. At zoom 0 a pixel is the slide's own.
import { $ } from "./dom.js";
import { NONE } from "./server.js";

const DOUBT = [213, 94, 0];

export class SlideView {
  constructor(field, told, view, page) {
    Object.assign(this, { page, told, rows: told.shape[0], columns: told.shape[1], cells: document.createElement("canvas") });
    const bounds = L.latLngBounds([0, 0], [-told.size[1], told.size[0]]);
    const coarsest = -Math.max(0, Math.ceil(Math.log2(Math.max(...told.size) / told.picture)));
    const zooms = { minZoom: coarsest - 1, maxZoom: 2 };
    this.leaflet = L.map("slide", {
      crs: L.CRS.Simple, ...zooms, zoomSnap: 0, wheelPxPerZoomLevel: 50, maxBounds: bounds.pad(1),
      attributionControl: false, zoomControl: false, doubleClickZoom: false, boxZoom: false,
    });
    L.control.zoom({ position: "bottomright" }).addTo(this.leaflet);
    const options = { ...zooms, bounds, tileSize: told.picture };
    L.tileLayer(`api/fields/${field}/zoom/{halvings}/{x}/{y}.jpg`, {
      ...options, className: "tissue", minNativeZoom: coarsest, maxNativeZoom: 0, halvings: tile => -tile.z,
    }).addTo(this.leaflet);
    this.overlay = new L.GridLayer({ ...options, className: "overlay" });
    this.overlay.createTile = place => this.draw(Object.assign(document.createElement("canvas"), { place }));
    this.overlay.addTo(this.leaflet);
    this.cursor = L.rectangle(bounds, { color: "#000", weight: 1, fill: false, interactive: false });
    this.asked = L.rectangle(bounds, { color: "#000", weight: 3, fill: false, interactive: false });
    this.leaflet.on("moveend", () => this.moved());
    if (view) this.leaflet.setView(this.at(...view.cell), view.zoom);
    else this.leaflet.fitBounds(bounds, { paddingTopLeft: [10, 56], paddingBottomRight: [10, 10] });
    this.listen();
  }

  close() {
    this.listening.abort();
    this.leaflet.remove();
  }

  at(row, column) {
    return [-row * this.told.step[1], column * this.told.step[0]];
  }

  placeOf({ lat, lng }) {
    return [-lat / this.told.step[1], lng / this.told.step[0]];
  }

  moved() {
    const [row, column] = this.placeOf(this.leaflet.getCenter()), zoom = this.leaflet.getZoom();
    const mpp = this.told.mpp / 2 ** zoom, decade = 10 ** Math.floor(Math.log10(160 * mpp));
    const length = decade * [5, 2, 1].find(each => each * decade <= 160 * mpp);
    $("#scale span").textContent = length >= 1000 ? `${length / 1000} mm` : `${length} µm`;
    $("#scale span").style.width = `${length / mpp}px`;
    this.page.looked({ row, column, zoom });
  }

  listen() {
    const { signal } = (this.listening = new AbortController()), { page } = this;
    const placeOf = event => this.placeOf(this.leaflet.mouseEventToLatLng(event));
    let stroke, last;
    const extend = place => {  // along the way, since a quick hand skips cells
      const steps = Math.ceil(2 * Math.hypot(place[0] - last[0], place[1] - last[1])) || 1;
      for (let step = 1; step <= steps; step++) {
        const between = last.map((from, axis) => from + (place[axis] - from) * step / steps);
        for (const cell of this.around(between, page.reach)) stroke.add(cell), page.pending.add(cell);
      }
      last = place;
      this.redraw();
    };
    this.leaflet.on("click", event => page.tool === "click" && page.label(this.around(this.placeOf(event.latlng), 0)));
    $("#slide").addEventListener("pointerdown", event => {
      if (!page.painting || event.button || event.target.closest(".leaflet-control")) return;
      stroke = new Set();
      extend((last = placeOf(event)));
    }, { signal });
    addEventListener("pointermove", event => {
      const place = placeOf(event), [row, column] = place.map(Math.floor), reach = page.reach;
      const [cell] = event.target.closest?.("#slide") ? this.around(place, 0) : [];
      if (stroke) extend(place);
      page.hover(cell);
      if (cell === undefined) return this.cursor.remove();
      this.cursor.setBounds([this.at(row - reach, column - reach), this.at(row + reach + 1, column + reach + 1)]);
      this.cursor.addTo(this.leaflet);
    }, { signal });
    addEventListener("pointerup", () => {
      if (stroke) page.label([...stroke]);
      stroke = null;
    }, { signal });
  }

  around(place, reach) {
    const [row, column] = place.map(Math.floor), cells = [];
    for (let down = Math.max(0, row - reach); down <= Math.min(this.rows - 1, row + reach); down++)
      for (let across = Math.max(0, column - reach); across <= Math.min(this.columns - 1, column + reach); across++)
        cells.push(down * this.columns + across);
    return cells;
  }

  point(cell) {
    if (cell === undefined) return this.asked.remove();
    const row = Math.floor(cell / this.columns), column = cell % this.columns;
    this.asked.setBounds([this.at(row, column), this.at(row + 1, column + 1)]).addTo(this.leaflet);
    this.leaflet.panInside(this.asked.getCenter(), { paddingTopLeft: [80, 120], paddingBottomRight: [480, 80] });
  }

  // The map is kept as a picture with a pixel for each cell.
  show() {
    const { map, layer, painting } = this.page, image = new ImageData(this.columns, this.rows), { data } = image;
    const colours = map.colours.map(text => [1, 3, 5].map(start => parseInt(text.slice(start, start + 2), 16)));
    map.classes.forEach((own, cell) => {
      if (own === NONE || !layer) return;
      data.set(layer === "doubt" ? DOUBT : colours[own], 4 * cell);
      data[4 * cell + 3] = layer === "doubt" ? map.doubt[cell] : 255;
    });
    Object.assign(this.cells, { width: this.columns, height: this.rows }).getContext("2d").putImageData(image, 0, 0);
    this.leaflet.dragging[painting ? "disable" : "enable"]();
    $("#slide").classList.toggle("painting", painting);
    $("#slide").classList.toggle("grey", layer === "doubt");
    this.redraw();
  }

  redraw() {
    this.overlay.getContainer()?.querySelectorAll("canvas").forEach(canvas => this.draw(canvas));
  }

  draw(canvas) {
    const { map, layer, opacity, pending } = this.page, { x, y, z } = canvas.place, side = this.told.picture;
    const pen = Object.assign(canvas, { width: side, height: side }).getContext("2d");
    const [wide, tall] = this.told.step.map(step => step * 2 ** z);
    pen.translate(-x * side, -y * side);
    pen.rect(0, 0, ...this.told.size.map(length => length * 2 ** z));
    pen.clip();
    Object.assign(pen, { imageSmoothingEnabled: false, globalAlpha: layer === "doubt" ? Math.min(1, 2 * opacity) : opacity });
    pen.drawImage(this.cells, 0, 0, this.columns * wide, this.rows * tall);
    pen.globalAlpha = 1;
    const thickness = Math.max(1.5, Math.min(4, wide / 10));
    const frame = (cell, colour, dashes) => {
      const left = (cell % this.columns) * wide, top = Math.floor(cell / this.columns) * tall, inset = Math.min(thickness, wide / 4);
      if (Math.abs(left - x * side) > side + wide || Math.abs(top - y * side) > side + tall) return;
      pen.setLineDash(dashes);
      for (const [strokeStyle, lineWidth] of [["#000", thickness + 1.5], [colour, thickness]])
        Object.assign(pen, { strokeStyle, lineWidth }).strokeRect(left + inset, top + inset, wide - 2 * inset, tall - 2 * inset);
    };
    map.labels.forEach((own, cell) => frame(cell, map.colours[own], []));
    pending.forEach(cell => frame(cell, "#fff", [4, 3]));
    return canvas;
  }
}
