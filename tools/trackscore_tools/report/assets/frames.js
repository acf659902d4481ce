// Draws one frame of one tracking rollout.

const GRID = 1000;
const COLOURS = ["#22c3f5", "#ffb020", "#f261c4", "#7ddc3f", "#a78bfa", "#ff7a52", "#2ee6c0", "#f2e73d"];
const STRAY = "#ffffff";
const GOLDEN_ANGLE = 137.508;

// Past the chosen few, turns by the golden angle never come back to a hue.
function colourOf(index) {
  if (index < 0) return STRAY;
  return COLOURS[index] ?? `hsl(${((index * GOLDEN_ANGLE) % 360).toFixed(1)} 85% ${[42, 78, 58][index % 3]}%)`;
}

function rectangle([x1, y1, x2, y2], attributes) {
  return svg("rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1, ...attributes });
}

// Points and labels lie over the stretched grid, not in it, so that they keep their shape and size.
function pin([x, y], kind, index, label) {
  const node = html("span", { class: `pin ${kind}`, "data-object": index }, html("b", {}, label));
  node.classList.toggle("near-top", y < GRID * 0.15);
  node.classList.toggle("near-right", x > GRID * 0.85);
  node.style.left = `${(x / GRID) * 100}%`;
  node.style.top = `${(y / GRID) * 100}%`;
  node.style.setProperty("--colour", colourOf(index));
  return node;
}

function drawFrame(rollout, row, frame) {
  const grid = svg("svg", { viewBox: `0 0 ${GRID} ${GRID}`, preserveAspectRatio: "none" });
  const photo = frame.picture === null ? null : picture(frame.picture);
  const view = html("div", { class: photo ? "frame" : "frame blank", "data-frame": frame.number }, photo, grid);
  view.style.setProperty("--aspect", row.aspect);

  row.objects.forEach((object, index) => {
    const paint = { class: "truth", color: colourOf(index), "data-object": index };
    const shape = object.shapes[frame.number];
    if (shape) grid.append(Array.isArray(shape) ? rectangle(shape, paint) : svg("path", { d: shape, ...paint }));
    if (frame.number === "0" && object.reference) {
      const isBox = object.reference.length === 4;
      if (isBox) grid.append(rectangle(object.reference, paint));
      view.append(pin(object.reference, isBox ? "truth tag" : "truth given", index, object.id));
    }
  });

  for (const [label, number, place, index, hit] of rollout.marks) {
    if (number !== frame.number) continue;
    if (typeof place === "string") {
      grid.append(svg("path", { d: place, class: "mark backing", color: "#fff", "data-object": index }));
      grid.append(svg("path", { d: place, class: "mark", color: colourOf(index), "data-object": index }));
    } else if (place.length === 4) {
      grid.append(rectangle(place, { class: "mark backing", color: "#fff", "data-object": index }));
      grid.append(rectangle(place, { class: "mark", color: colourOf(index), "data-object": index }));
      if (label) view.append(pin(place, "mark tag", index, label));
    } else {
      view.append(pin(place, `mark ${index < 0 ? "stray" : hit ? "hit" : "miss"}`, index, label));
    }
  }
  return view;
}

// Dims all that is drawn inside `node` but one object. With null, nothing is dimmed.
function singleOut(node, index) {
  for (const drawn of node.querySelectorAll("[data-object]")) {
    drawn.classList.toggle("dim", index !== null && drawn.dataset.object !== String(index));
  }
}

function swatch(index) {
  const node = html("i", { class: "swatch" });
  node.style.background = colourOf(index);
  return node;
}

function frameName(row, frame) {
  if (frame.number === "0" && row.objects.some((object) => object.reference)) return "frame 0, reference";
  return `frame ${frame.number}${frame.seconds === null ? "" : `, ${inSeconds(frame.seconds)}`}`;
}

// The key to the drawings, with a switch for each layer.
function legend() {
  const key = (kinds, words) => html("span", {}, ...kinds.map((kind) => html("i", { class: `key ${kind}` })), words);
  const layer = (name, words) => {
    const box = html("input", { id: `show-${name}`, type: "checkbox" });
    box.checked = !document.body.classList.contains(`no-${name}`);
    box.addEventListener("change", () => document.body.classList.toggle(`no-${name}`, !box.checked));
    return html("label", {}, box, ` ${words}`);
  };
  return html(
    "p", { class: "legend" }, layer("truth", "truth"), layer("marks", "predictions"),
    key(["truth"], "true mask or box"), key(["hit", "box"], "prediction, in its object's colour"),
    key(["miss"], "a point that misses"), key(["stray"], "an id without an object"),
    html("span", {}, "Click a frame to enlarge it, or an object to single it out."),
  );
}
