// Joins the views, the panel and the keys to the server, which holds everything that matters.
import { $, $$, toast } from "./dom.js";
import { GalleryView } from "./gallery.js";
import { showNotices, showPanel } from "./panel.js";
import { NONE, ask, inTurn, mapOf } from "./server.js";
import { SlideView } from "./slide.js";

const POLL = 400;  // ms
const NO_MAP = { names: [], colours: [], labels: new Map(), classes: [], doubt: [] };
const undoable = JSON.parse(sessionStorage.getItem(location.pathname)) ?? [];  // this tab's own changes
let state, view, asked, asking, failed, lastLook, shownVersion, unsaved = 0, requests = 0, questions = 0;

const page = {
  field: null, map: NO_MAP, pending: new Set(), chosen: null, tool: "click", layer: "classes", moving: false,
  get opacity() { return $("#opacity").value / 100; },
  get painting() { return ["brush", "eraser"].includes(this.tool) && !this.moving; },
  get reach() { return this.painting ? ($("#size").value - 1) / 2 : 0; },

  looked(look = lastLook) {
    if ((lastLook = look)) ask(`fields/${page.field}/view`, look).catch(() => {});
  },

  hover(cell) {
    const { names, labels, classes } = page.map, own = classes[cell] ?? NONE;
    $("#under").textContent = labels.has(cell) ? `Your label: ${names[labels.get(cell)]}` : `The map: ${names[own]}`;
    $("#under").hidden = !labels.has(cell) && own === NONE;
  },

  choose(name) {
    page.chosen = name;
    if (page.tool === "ask") answer(name);
    set(page.tool === "eraser" ? { tool: "click" } : {});
  },

  async label(cells) {
    const label = page.tool === "eraser" ? null : state.classes.find(each => each.name === page.chosen)?.name;
    cells.forEach(cell => page.pending.add(cell));
    view.redraw();
    if (page.tool !== "eraser" && !label) toast("Add or choose a class first, on the right.");
    else if (cells.length) await page.change(`fields/${page.field}/labels`, { cells, label });
    cells.forEach(cell => page.pending.delete(cell));
    view?.redraw();
  },

  async changeClass(change) {
    const before = state.classes.map(each => each.name), follows = !change.old || change.old === page.chosen;
    if (!(await page.change("classes", change)) || !follows) return;
    set({ chosen: state.classes.find(each => !before.includes(each.name))?.name ?? change.name });
  },

  change: (path, body) => saving(async () => undoable.push((await ask(path, body)).change)),
};

async function saving(work) {
  if (!unsaved++) [failed, $("#saved").textContent] = [false, "Saving…"];
  const failure = await inTurn(work).then(() => null, error => error);
  sessionStorage.setItem(location.pathname, JSON.stringify(undoable.slice(-100)));
  if (failure) toast(`Not saved. ${failure.message}`);
  failed ||= !!failure;
  if (!--unsaved || failed) $("#saved").textContent = failed ? "Not saved" : "✓ Saved";
  await refresh();
  return !failure;
}

async function undo() {
  await saving(async () => undoable.length && (await ask("undo", { change: undoable.at(-1) }), undoable.pop()));
  if (page.tool === "ask") nextQuestion();
}

async function nextQuestion() {
  asked = null;
  asking = true;
  const found = await ask("question").catch(error => ({ failure: error.message })), picture = $("#question img");
  const isThere = "cell" in found;
  if (isThere) {
    picture.src = `api/fields/${found.field}/cells/${found.cell}/large.jpg`;
    await picture.decode().catch(() => {});  // so that no key answers for a tile that is not yet in sight
    asked = found;
    $("#question").dataset.asked = ++questions;
  }
  asking = !found.waiting;
  picture.hidden = $("#skip").hidden = !isThere;
  $("#question h2 span").textContent = isThere && state.fields.length > 1 ? state.fields[found.field].name : "";
  $("#question p").textContent = found.failure ?? (
    found.waiting ? "The first question comes when enough tiles have features."
    : !isThere ? "There is nothing left to ask."
    : "Press its class's number, or click the class. Add one if none fits.");
  view?.point(page.tool === "ask" && found.field === page.field ? found.cell : undefined);
}

async function answer(label) {
  if (!asked) return;
  const { field, cell } = asked;
  asked = null;
  await page.change(`fields/${field}/labels`, { cells: [cell], label });
  nextQuestion();
}

function set(changes) {
  const starts = changes.tool === "ask" && page.tool !== "ask";
  Object.assign(page, changes);
  for (const key of ["tool", "layer"]) $$(`[data-${key}]`).forEach(each => (each.ariaPressed = each.dataset[key] === page[key]));
  $("#question").hidden = page.tool !== "ask";
  $("#sizing").hidden = !(view instanceof SlideView && ["brush", "eraser"].includes(page.tool));
  if (starts) nextQuestion();
  if (page.tool !== "ask") view?.point();
  view?.show();
  if (state) showPanel(state, page);
}

async function open(field) {
  view?.close();
  [view, shownVersion, lastLook, page.field, page.map] = [null, null, null, field, NO_MAP];
  page.pending.clear();
  const told = await ask(`fields/${field}`).catch(error => ({ failure: error.message })), isGallery = "names" in told;
  if (page.field !== field || view) return;
  Object.assign($("#unreadable"), { textContent: told.failure, hidden: !told.failure });
  document.body.classList.toggle("tiles-only", isGallery);
  $("#slide").hidden = $("#choosing").hidden = isGallery;
  $("#gallery").hidden = $("#sorting").hidden = !isGallery;
  $("#scale").hidden = !!told.failure;
  const earlier = state.view.name === state.fields[field].name ? state.view : null;
  if (!told.failure) view = new (isGallery ? GalleryView : SlideView)(field, told, earlier, page);
  set({});
}

async function refresh() {
  const own = ++requests;
  try {
    const fresh = await ask("state");
    if (own < (state?.request ?? 0)) return;
    state = { ...fresh, request: own };
    page.chosen ??= state.classes[0]?.name;  // but never in place of one that has gone
    if (page.field === null) await open(state.current);
    showPanel(state, page);
    if (page.tool === "ask" && !asking && state.pool.asks) nextQuestion();
    const { field } = page, version = `${state.labels_version} ${state.current === field && state.map_version}`;
    if (!view || version === shownVersion) return;
    const map = await mapOf(field);
    if (field !== page.field || own < (page.map.request ?? 0)) return;
    [page.map, shownVersion] = [{ ...map, request: own }, version];
    view?.show();
    document.body.dataset.shown = version;
  } catch (error) {
    showNotices([error.message]);
    [$("#status").textContent, $("#progress").value, $("#save").disabled] = ["", 0, true];
  }
}

const toggle = layer => set({ layer: page.layer === layer ? null : layer });
const KEYS = {
  c: () => set({ tool: "click" }),
  b: () => view instanceof SlideView && set({ tool: "brush" }),
  e: () => set({ tool: "eraser" }),
  a: () => set({ tool: "ask" }),
  s: () => page.tool === "ask" && answer(""),
  m: () => toggle("classes"),
  u: () => toggle("doubt"),
  z: undo,
  " ": () => set({ moving: true }),
};

addEventListener("keydown", event => {
  const key = event.key.toLowerCase(), digit = event.code.match(/^(?:Digit|Numpad)(\d)$/)?.[1];
  const typing = event.target.matches("input:not([type=range]), dialog *");
  if (typing || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z") || !(digit || KEYS[key])) return;
  if (key === " " && !["brush", "eraser"].includes(page.tool)) return;
  event.preventDefault();
  event.stopPropagation();
  const named = digit && state?.classes[(Number(digit) + 9) % 10];
  if (event.repeat) return;
  if (named) page.choose(named.name);
  else KEYS[key]?.();
}, true);  // before Leaflet, to which 6 means zooming out
addEventListener("keyup", event => event.key === " " && set({ moving: false }));
addEventListener("focus", () => page.looked());
addEventListener("pointerdown", () => state && state.current !== page.field && page.looked());
addEventListener("beforeunload", event => unsaved && event.preventDefault());

$$("[data-tool]").forEach(each => (each.onclick = () => set({ tool: each.dataset.tool })));
$$("[data-layer]").forEach(each => (each.onclick = () => toggle(each.dataset.layer)));
$("#opacity").oninput = () => view?.redraw();
$("#undo").onclick = undo;
$("#skip").onclick = () => answer("");
$("#save").onclick = () => inTurn(() => ask("save", {})).then(refresh, error => toast(error.message));
$("#fields").onchange = event => (event.target.blur(), open(Number(event.target.value)));
$("#adding").onsubmit = event => {
  event.preventDefault();
  const input = event.target.elements.name, name = input.value;
  input.value = "";
  input.blur();  // so that the number keys work at once
  page.changeClass({ name });
};

set({});
for (;;) {
  await refresh();
  await new Promise(resolve => setTimeout(resolve, POLL));
}
