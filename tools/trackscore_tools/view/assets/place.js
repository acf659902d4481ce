// Keeps the user's place: while the run grows, from one page to the next, and on the way back.

// Gives `parent` these children, and leaves alone those that it has, with their scroll and selected text.
function arrange(parent, children) {
  const wanted = children.filter(Boolean);
  for (const child of [...parent.children]) if (!wanted.includes(child)) child.remove();
  wanted.forEach((child, index) => child === parent.children[index] || parent.insertBefore(child, parent.children[index] ?? null));
  return parent;
}

// `part(data, make)` gives what it gave for equal data in the last drawing, which `part.sweep()` ends.
function partKeeper() {
  let [old, used] = [new Map(), new Map()];
  function part(data, make) {
    const key = JSON.stringify(data);
    if (!used.has(key)) used.set(key, old.get(key) ?? make());
    return used.get(key);
  }
  part.sweep = () => {
    [old, used] = [used, new Map()];
  };
  return part;
}

// What is known of each entry of the browser's history, such as how far it was scrolled.
const places = JSON.parse(sessionStorage.getItem("places") ?? "{}");
history.scrollRestoration = "manual";

function currentPlace() {
  if (!history.state) history.replaceState({ id: `${Math.random()}` }, "");
  return (places[history.state.id] ??= {});
}

const savePlaces = () => sessionStorage.setItem("places", JSON.stringify(places));

// The folds that were opened and the objects that were singled out, for when their card is drawn anew.
const choices = new Map();

const choiceKey = (node, what) => `${currentAddress().view} ${node.closest("article")?.dataset.address} ${what}`;

function restoreChoices(root) {
  for (const details of root.querySelectorAll("article details")) {
    details.open = choices.get(choiceKey(details, details.className)) ?? details.open;
  }
  for (const film of root.querySelectorAll(".film")) {
    const object = film.querySelectorAll(".object")[choices.get(choiceKey(film, "object"))];
    if (object?.getAttribute("aria-pressed") === "false") object.click();
  }
}

addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentNode;
  if (details) choices.set(choiceKey(details, details.className), !details.open);
  const film = document.querySelector(".film");
  const pressed = (object) => object.getAttribute("aria-pressed") === "true";
  if (film) choices.set(choiceKey(film, "object"), [...film.querySelectorAll(".object")].findIndex(pressed));
});

// A link that is drawn anew between the press and the release would lose its click.
let released = Promise.resolve();
addEventListener("pointerdown", ({ target }) => {
  if (!target.closest("a, button, summary")) return;
  released = new Promise((resume) => {
    for (const name of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(name, () => setTimeout(resume), { once: true });
  });
});
