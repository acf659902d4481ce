"use strict";
// Draws one frame of one rollout. Users' text only ever enters the page as text nodes.

const DATA = JSON.parse(document.getElementById("data").textContent);
const GRID = 1000;
const COLOURS = ["#22c3f5", "#ffb020", "#f261c4", "#7ddc3f", "#a78bfa", "#ff7a52", "#2ee6c0", "#f2e73d"];
const STRAY = "#ffffff";

const colourOf = (index) => (index < 0 ? STRAY : COLOURS[index % COLOURS.length]);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child !== null && child !== false && child !== ""));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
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

function drawFrame(rollout, frame) {
  const row = DATA.rows[rollout.row];
  const grid = svg("svg", { viewBox: `0 0 ${GRID} ${GRID}`, preserveAspectRatio: "none" });
  const picture = frame.picture === null ? null : html("img", { src: DATA.pictures[frame.picture], alt: "" });
  const view = html("div", { class: picture ? "frame" : "frame blank", "data-frame": frame.number }, picture, grid);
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

  for (const [id, number, place] of rollout.marks) {
    if (number !== frame.number) continue;
    const index = rollout.credit.findIndex((object) => object.assigned === id);
    if (place.length === 4) {
      grid.append(rectangle(place, { class: "mark backing", color: "#fff", "data-object": index }));
      grid.append(rectangle(place, { class: "mark", color: colourOf(index), "data-object": index }));
      view.append(pin(place, "mark tag", index, id));
    } else {
      const [credit, visible] = rollout.credit[index]?.frames[number] ?? [];
      view.append(pin(place, `mark ${index < 0 || (visible && credit > 0) ? "hit" : "miss"}`, index, id));
    }
  }
  return view;
}
