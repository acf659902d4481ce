// The list of rollouts, its filters and the viewer.

const SETS = ["worst", "best", "sample"];
const byId = (id) => document.getElementById(id);
const fixed = (number, digits = 2) => (number === null ? "\u2013" : number.toFixed(digits));

function graded(node, credit) {
  node.style.setProperty("--credit", credit);
  return node;
}

function groupStrip(rollout) {
  const dot = (reward, kind) => svg("circle", { class: kind, cx: 6 + reward * 128, cy: 8, r: kind ? 5 : 3 });
  const title = `Rewards in this group: ${rollout.group.map((reward) => fixed(reward)).join(" ")}`;
  return svg(
    "svg", { class: "group", width: 140, height: 16 }, svg("title", {}, title),
    svg("line", { x1: 6, x2: 134, y1: 8, y2: 8 }),
    ...rollout.group.map((reward) => dot(reward, "")), dot(rollout.reward, "own"),
  );
}

function heading(rollout, row) {
  const figure = (name, text) => html("span", { class: "figure" }, `${name} `, html("b", {}, text));
  const tracking = Boolean(row.frames);
  return html(
    "header", {},
    graded(html("span", { class: "reward", title: `Reward ${rollout.reward}` }, fixed(rollout.reward)), rollout.reward),
    html("span", { class: "chip" }, rollout.set),
    html("b", {}, row.kind),
    html("span", { class: "label" }, row.label),
    rollout.policy !== null && html("span", { class: "chip" }, rollout.policy),
    html("span", { class: "quiet" }, `line ${row.line}, index ${rollout.index}`),
    html(
      "span", { class: "figures" },
      rollout.extras > 0 && figure("extra entries", String(rollout.extras)),
      ...Object.entries(rollout.figures).map(([name, number]) => figure(name, Number.isInteger(number) ? String(number) : fixed(number))),
      tracking && figure("IDF1", fixed(rollout.idf1)),
      tracking && figure("HOTA", fixed(rollout.hota)),
      html("span", { class: "figure" }, rollout.flat ? "group: no spread" : "group", groupStrip(rollout)),
    ),
  );
}

function creditCell(entry) {
  if (!entry) return html("td");
  const [credit, visible, said] = entry;
  let words = credit === 0 ? "miss" : "";
  if (said === null) words = "no entry";
  else if (!visible) words = said ? "wrongly seen" : "rightly hidden";
  else if (!said) words = "wrongly hidden";
  const cell = html("div", { class: "credit" }, html("b", {}, fixed(credit)), " ", words);
  // Under idf1 a right absence neither earns nor costs anything.
  if (credit === 0 && said === false && !visible) cell.classList.add("neutral");
  return html("td", {}, graded(cell, credit));
}

function objectRow(rollout, row, object, index) {
  const credit = rollout.credit[index];
  const swatch = html("i", { class: "swatch" });
  swatch.style.background = colourOf(index);
  let assigned = credit?.assigned ? "" : row.freeIds ? "no id" : "no entry";
  if (credit?.assigned && row.freeIds) assigned = `as id ${credit.assigned}`;
  const name = html(
    "th", { scope: "row" }, swatch, `object ${object.id} `, html("span", { class: "assigned" }, assigned),
    html("span", { class: "mean", title: "Mean credit" }, fixed(credit?.mean ?? null)),
  );
  const line = html("tr", {}, name, ...row.frames.map((frame) => creditCell(credit?.frames[frame.number])));
  const highlight = (on) => {
    for (const node of line.closest("table").querySelectorAll("[data-object]")) {
      node.classList.toggle("dim", on && node.dataset.object !== String(index));
    }
  };
  line.addEventListener("mouseenter", () => highlight(true));
  line.addEventListener("mouseleave", () => highlight(false));
  return line;
}

function frameName(row, frame) {
  if (frame.number === "0" && !row.freeIds) return "frame 0, reference";
  return `frame ${frame.number}${frame.seconds === null ? "" : `, ${inSeconds(frame.seconds)}`}`;
}

function filmstrip(rollout, row) {
  const cells = row.frames.map((frame, index) => {
    const button = html("button", { "aria-label": `Enlarge frame ${frame.number}` }, drawFrame(rollout, frame));
    button.addEventListener("click", () => enlarge(rollout, index));
    return html("td", {}, html("small", {}, frameName(row, frame)), button);
  });
  const table = html(
    "table", { class: "film" }, html("tr", {}, html("th", {}, row.objects.length ? "" : "no object to find"), ...cells),
    ...row.objects.map((object, index) => objectRow(rollout, row, object, index)),
  );
  table.style.setProperty("--frames", row.frames.length);
  table.style.setProperty("--aspect", row.aspect);
  return html("div", { class: "scroll" }, table);
}

function omissions(rollout, row) {
  const drawn = new Set(row.frames.map((frame) => frame.number));
  const elsewhere = rollout.marks.filter((mark) => !drawn.has(mark[1])).length;
  const counts = { frames: row.framesLeftOut, objects: row.objectsLeftOut, predictions: rollout.marksLeftOut + elsewhere };
  const parts = Object.entries(counts).filter(([, count]) => count).map(([what, count]) => `${what}: ${count}`);
  return parts.length > 0 && html("p", { class: "quiet" }, `Scored but not drawn (${parts.join(", ")})`);
}

function textAnswer(rollout, row) {
  const pictures = row.pictures.map((index) => html("img", { src: DATA.pictures[index], alt: "" }));
  const value = (name, text) => html("span", {}, `${name} `, html("code", {}, text));
  return html(
    "div", { class: "text-answer" }, ...pictures,
    html("p", {}, row.gold && value("gold", row.gold), rollout.extracted !== null && value("read as", rollout.extracted)),
  );
}

// The answer if there is one, and else the end, where it should have been.
function gist(completion) {
  const start = completion.lastIndexOf("<answer>");
  if (start >= 0) return completion.slice(start);
  return completion.length > 120 ? `\u2026${completion.slice(-120)}` : completion || "(empty)";
}

function fold(name, text, { preview = text, open = false } = {}) {
  const glimpse = html("span", { class: "glimpse" }, preview.slice(0, 240));
  const attributes = { class: name.toLowerCase(), ...(open && { open: "" }) };
  return html("details", attributes, html("summary", {}, html("b", {}, name), glimpse), html("pre", {}, text));
}

function card(rollout) {
  const row = DATA.rows[rollout.row];
  return html(
    "article", { "data-set": rollout.set, "data-kind": row.kind }, heading(rollout, row),
    row.query !== null && html("p", { class: "query" }, row.query),
    rollout.reason !== null && html("p", { class: "reason" }, html("code", {}, rollout.reason), " ", rollout.detail),
    (row.frames ? filmstrip : row.spans ? drawTimeline : textAnswer)(rollout, row),
    Boolean(row.frames) && omissions(rollout, row),
    fold("Completion", rollout.completion, { preview: gist(rollout.completion), open: !row.frames && !row.spans }),
    row.prompt && fold("Prompt", row.prompt),
  );
}

let viewed = null;

function enlarge(rollout, index) {
  const row = DATA.rows[rollout.row];
  const frame = row.frames[index];
  if (!frame) return;
  viewed = { rollout, index };
  byId("stage").replaceChildren(drawFrame(rollout, frame));
  const credits = row.objects.flatMap((object, place) => {
    const entry = rollout.credit[place]?.frames[frame.number];
    return entry ? [`object ${object.id}: ${fixed(entry[0])}`] : [];
  });
  byId("caption").textContent = [frameName(row, frame), ...credits].join(" \u00b7 ");
  if (!byId("viewer").open) byId("viewer").showModal();
}

function setUpViewer() {
  const viewer = byId("viewer");
  const step = (by) => enlarge(viewed.rollout, viewed.index + by);
  byId("previous").addEventListener("click", () => step(-1));
  byId("next").addEventListener("click", () => step(1));
  byId("close").addEventListener("click", () => viewer.close());
  viewer.addEventListener("click", (event) => event.target === viewer && viewer.close());
  document.addEventListener("keydown", (event) => {
    if (viewer.open) step({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0);
  });
  for (const layer of ["truth", "marks"]) {
    const box = byId(`show-${layer}`);
    box.addEventListener("change", () => document.body.classList.toggle(`no-${layer}`, !box.checked));
  }
}

function setUpList() {
  const rank = (rollout) => SETS.indexOf(rollout.set) * 4 + (rollout.set === "best" ? -1 : 1) * rollout.reward;
  const entries = [...DATA.rollouts].sort((a, b) => rank(a) - rank(b)).map((rollout) => {
    const row = DATA.rows[rollout.row];
    const text = [rollout.completion, rollout.policy, row.label, row.query, row.prompt].join("\n").toLowerCase();
    return { rollout, row, text, node: card(rollout) };
  });
  byId("rollouts").append(...entries.map((entry) => entry.node));

  const distinct = (values) => [...new Set(values)].filter(Boolean).sort();
  const outcomes = new Map([
    ["any outcome", () => true],
    ["format ok", (rollout) => !rollout.reason],
    ["in a group with no spread", (rollout) => rollout.flat],
    ...distinct(DATA.rollouts.map((rollout) => rollout.reason)).map((reason) => [reason, (rollout) => rollout.reason === reason]),
  ]);
  byId("outcome").append(...[...outcomes.keys()].map((name) => new Option(name)));
  const kinds = distinct(entries.map((entry) => entry.row.kind));
  byId("kind").append(new Option("any task", ""), ...kinds.map((kind) => new Option(kind)));

  let chosenSet = "all";
  const buttons = ["all", ...SETS].map((name) => html("button", { value: name }, name));
  byId("sets").append(...buttons);

  function filter() {
    const [kind, words] = [byId("kind").value, byId("search").value.toLowerCase()];
    const wanted = outcomes.get(byId("outcome").value);
    for (const { rollout, row, text, node } of entries) {
      const inSet = chosenSet === "all" || chosenSet === rollout.set;
      node.hidden = !(inSet && (!kind || kind === row.kind) && wanted(rollout) && text.includes(words));
    }
    for (const button of buttons) button.setAttribute("aria-pressed", button.value === chosenSet);
    byId("count").textContent = `${entries.filter((entry) => !entry.node.hidden).length} of ${entries.length}`;
  }
  for (const button of buttons) {
    button.addEventListener("click", () => {
      chosenSet = button.value;
      filter();
    });
  }
  for (const id of ["kind", "outcome"]) byId(id).addEventListener("change", filter);
  byId("search").addEventListener("input", filter);
  filter();
}

setUpList();
setUpViewer();
