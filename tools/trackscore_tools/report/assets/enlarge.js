// One frame as large as the window allows, beside the list of its objects.

// `film.chosen` is the object that is singled out, and `film.choose` changes it, here and on the card.
function enlarge(rollout, row, index, film = { chosen: null, choose(object) { this.chosen = object; } }) {
  const [stage, objects, caption] = ["stage", "objects", "caption"].map((id) => html("div", { id }));

  function draw() {
    const frame = row.frames[index];
    stage.replaceChildren(drawFrame(rollout, row, frame));
    caption.textContent = frameName(row, frame);
    objects.replaceChildren(...row.objects.map((object, place) => {
      const entry = rollout.credit[place]?.frames[frame.number];
      const node = button({}, () => choose(place), swatch(place), `object ${object.id}`, entry && `: ${fixed(entry[0])}`);
      node.addEventListener("mouseenter", () => singleOut(stage, place));
      node.addEventListener("mouseleave", () => singleOut(stage, film.chosen));
      return node;
    }));
    showChosen();
  }

  function choose(place) {
    film.choose(film.chosen === place ? null : place);
    showChosen();
  }

  function showChosen() {
    singleOut(stage, film.chosen);
    [...objects.children].forEach((node, place) => node.setAttribute("aria-pressed", place === film.chosen));
  }

  function step(by) {
    if (!row.frames[index + by]) return;
    index += by;
    draw();
  }

  const dialog = html(
    "dialog", { id: "enlarged", "aria-label": "A frame, enlarged" }, stage, objects,
    html(
      "nav", {}, button({ id: "previous", "aria-label": "Previous frame" }, () => step(-1), "\u2190"),
      button({ id: "next", "aria-label": "Next frame" }, () => step(1), "\u2192"), caption,
      button({ id: "close", autofocus: "" }, () => dialog.close(), "Close"),
    ),
  );
  const listening = new AbortController();
  document.addEventListener("keydown", (event) => {
    if (event.key === "ArrowLeft" || event.key === "ArrowRight") step(event.key === "ArrowLeft" ? -1 : 1);
  }, { signal: listening.signal });
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  dialog.addEventListener("close", () => {
    listening.abort();
    dialog.remove();
  });
  draw();
  document.body.append(dialog);
  dialog.showModal();
  objects.children[film.chosen]?.scrollIntoView({ block: "nearest" });
}
