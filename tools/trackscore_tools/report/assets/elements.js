"use strict";
// Makes elements. Users' text only ever enters a page through these, as text nodes.

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => ![null, undefined, false, ""].includes(child)));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function button(attributes, onClick, ...children) {
  const node = html("button", { type: "button", ...attributes }, ...children);
  node.addEventListener("click", onClick);
  return node;
}

// A report embeds its pictures and gives each one's place in this list. The viewer gives an address.
const embeddedPictures = [];

function picture(link) {
  return html("img", { src: typeof link === "number" ? embeddedPictures[link] : link, alt: "" });
}

// With further digits where rounding would make it look like nothing, or like the whole, as in overview.py.
function fixed(number, digits = 2, whole = 1) {
  if (number === null) return "\u2013";
  for (let shown = digits; shown <= 9; shown++) {
    if (![0, whole].includes(Number(number.toFixed(shown)))) return number.toFixed(shown);
  }
  return number.toFixed(digits);
}

const counted = (number) => number.toLocaleString("en-US");
