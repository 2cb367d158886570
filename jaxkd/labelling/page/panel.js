// The side panel: classes, accuracy, progress and what was saved.
import { $, element, whenChanged } from "./dom.js";

const FEW = 5;  // labels of a class
const percent = share => `${Math.round(100 * share)}%`;
const count = number => number.toLocaleString("en");

const notice = text => element("p", { className: "notice" }, text);

export function showNotices(notices, unreadable = []) {
  whenChanged("notices", [notices, unreadable], () => {
    const names = unreadable.slice(0, 3).map(each => each.name).join(", ") + (unreadable[3] ? ` and ${unreadable.length - 3} more` : "");
    const causes = unreadable.map(each => element("p", {}, each.problem));
    const slides = element("details", { className: "notice" }, element("summary", {}, `Cannot be read: ${names}`), ...causes);
    $("#notices").replaceChildren(...notices.map(notice), unreadable.length ? slides : "");
  });
}

export function showPanel(state, page) {
  const labelled = state.classes.filter(each => each.count);
  showNotices(state.notices, state.fields.filter(each => each.problem));
  $("#welcome").hidden = labelled.length > 1;
  whenChanged("fields", [state.fields, page.field], () => {
    const options = state.fields.map((each, n) => new Option(each.name + (each.problem ? " (unreadable)" : ""), n, false, n === page.field));
    $("#fields").replaceChildren(...options);
  });
  whenChanged("classes", [state.classes, page.chosen, state.accuracy], () => showClasses(state, page));
  whenChanged("accuracy", [state.accuracy, state.history, labelled], () => showAccuracy(state, labelled));
  whenChanged("result", state.saving, () => showResult(state));
  showProgress(state, page, labelled.length > 1);
}

function showClasses(state, page) {
  $("#classes").replaceChildren(...state.classes.map((each, place) => {
    const swatch = element("i"), recall = state.accuracy?.recalls[each.name];
    swatch.style.background = each.colour;
    const figures = count(each.count) + (typeof recall === "number" ? ` · ${percent(recall)} found` : "");
    const pick = element(
      "button",
      { className: "pick", ariaPressed: each.name === page.chosen, onclick: () => page.choose(each.name) },
      place < 10 ? element("kbd", {}, (place + 1) % 10) : "",
      swatch,
      element("span", { className: "name", title: each.name }, each.name),
      element("span", { className: "quiet", title: "Its labels, and how many of them are found when held out" }, figures),
    );
    const title = `Rename, colour, merge or remove ${each.name}`;
    return element("li", {}, pick, element("button", { title, ariaLabel: title, onclick: () => edit(each, state, page) }, "…"));
  }));
}

function edit(own, state, page) {
  const dialog = $("#editing"), { name, colour, into } = dialog.firstElementChild.elements;
  const others = state.classes.filter(each => each !== own).map(each => new Option(each.name, each.name));
  [name.value, colour.value, dialog.returnValue] = [own.name, own.colour, ""];
  into.replaceChildren(new Option("No other class", ""), ...others);
  dialog.onclose = () => {
    const change = { remove: {}, keep: { name: into.value || name.value, colour: colour.value, merge: !!into.value } }[dialog.returnValue];
    if (change) page.changeClass({ old: own.name, ...change });
  };
  dialog.showModal();
}

function showAccuracy({ accuracy, history }, labelled) {
  drawCurve(accuracy ? history : []);
  if (!accuracy) {
    $("#accuracy").replaceChildren();
    $("#meaning").textContent = labelled.length > 1 ? "Accuracy is being worked out." : "Accuracy shows here once two classes have labels.";
    return;
  }
  const few = labelled.filter(each => each.count < FEW).map(each => each.name);
  const interval = element("span", { className: "quiet" }, ` (${accuracy.accuracy_interval.map(percent).join("–")})`);
  $("#accuracy").replaceChildren(element("b", {}, percent(accuracy.accuracy)), ` of ${count(accuracy.labels)} labels`, interval);
  $("#meaning").replaceChildren(...[
    few.length ? `Give ${few.join(", ")} at least ${FEW} labels, in different places.` : "Stop when this levels off and the classes look right.",
    `Each label is hidden and then predicted. They are held out ${accuracy.folds}${accuracy.folds === "by slide" ? "" : ", which says little of a new slide"}.`,
    "Corrections and answers are harder than most tiles, so they lower it.",
    ...(few.length ? [] : accuracy.notes.slice(0, 1)),
  ].map(text => element("p", {}, text)));
}

function drawCurve(history) {
  const shape = (tag, attributes, text = "") => {
    const made = document.createElementNS($("#curve").namespaceURI, tag);
    Object.entries(attributes).forEach(pair => made.setAttribute(...pair));
    made.textContent = text;
    return made;
  };
  if (history.length < 2) return $("#curve").replaceChildren();
  const most = history.at(-1)[0], up = share => 68 - 62 * share;
  const points = history.map(([labels, share]) => [32 + 232 * labels / most, up(share)]);
  $("#curve").replaceChildren(
    ...[0, 0.5, 1].flatMap(share => [
      shape("line", { x1: 32, x2: 268, y1: up(share), y2: up(share) }),
      shape("text", { x: 29, y: up(share) + 3, "text-anchor": "end" }, percent(share)),
    ]),
    shape("text", { x: 268, y: 81, "text-anchor": "end" }, `${count(most)} labels`),
    shape("polyline", { points: points.join(" ") }),
    ...points.map(([cx, cy]) => shape("circle", { cx, cy, r: 2.5 })),
  );
}

function showResult({ saving, folder }) {
  const words = saving.outdated ? "Labels have changed since you saved" : "Saved";
  const written = saving.written ? [element("p", {}, element("b", {}, words), ` in ${folder}: ${saving.written.join(", ")}`)] : [];
  $("#result").replaceChildren(...written, ...(saving.problems ?? []).map(notice));
}

function showProgress(state, page, taught) {
  const [done, all] = state.embedded ?? [];
  const [text, share] =
    state.saving.doing ? [`${state.saving.doing}…`]
    : state.fields[page.field]?.problem ? ["", 0]
    : state.current !== page.field ? ["Another tab has the map. Click here to take it back.", 0]
    : !state.embedded ? ["Finding the tissue, and loading the network…"]
    : done < all ? [`Features: ${count(done)} of ${count(all)}, nearest the view first`, done / all]
    : !state.pool.whole ? [`Sampling every slide: ${count(state.pool.tiles)} tiles so far`]
    : !taught ? [`All ${count(all)} are ready for your labels.`, 1]
    : state.settled ? ["This is the map that will be saved.", 1]
    : ["Refining the map…"];
  $("#status").textContent = document.body.matches(".tiles-only") ? text.replace("the map", "the prediction") : text;
  if (share === undefined) $("#progress").removeAttribute("value");
  else $("#progress").value = share;
  $("#save").disabled = !taught || !!state.saving.doing;
}
