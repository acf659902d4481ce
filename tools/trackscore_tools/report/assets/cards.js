// Draws one rollout, from the data that cards.py gives.

function graded(node, credit) {
  node.style.setProperty("--credit", credit);
  return node;
}

function rewardBadge(reward) {
  if (reward === null) return html("span", { class: "reward none" }, "no reward");
  return graded(html("span", { class: "reward", title: `Reward ${reward}` }, fixed(reward)), reward);
}

function groupStrip(rewards, own = null) {
  const dot = (reward, kind) => svg("circle", { class: kind, cx: 6 + reward * 128, cy: 8, r: kind ? 5 : 3 });
  const title = `Rewards in this group: ${rewards.map((reward) => fixed(reward)).join(" ")}`;
  return svg(
    "svg", { class: "group", width: 140, height: 16 }, svg("title", {}, title),
    svg("line", { x1: 6, x2: 134, y1: 8, y2: 8 }),
    ...rewards.map((reward) => dot(reward, "")), own !== null && dot(own, "own"),
  );
}

function partRewards(rollout) {
  const part = ([name, reward]) => graded(html("span", { class: "part" }, `${name} `, html("b", {}, fixed(reward))), reward);
  return Object.entries(rollout.parts).map(part);
}

function heading(rollout, row) {
  const figure = (name, text) => html("span", { class: "figure" }, `${name} `, html("b", {}, text));
  const place = [row.step !== null && `step ${row.step}`, row.line !== null && `line ${row.line}`, `index ${rollout.index}`];
  return html(
    "header", {}, rewardBadge(rollout.reward), ...partRewards(rollout),
    rollout.set && html("span", { class: "chip" }, rollout.set),
    html("b", {}, row.kind),
    html("span", { class: "label" }, row.label),
    rollout.policy !== null && html("span", { class: "chip" }, rollout.policy),
    html("span", { class: "quiet" }, place.filter(Boolean).join(", ")),
    html("span", { class: "quiet rules" }, row.rules),
    html(
      "span", { class: "figures" },
      ...Object.entries(rollout.figures).map(([name, number]) => figure(name, Number.isInteger(number) ? String(number) : fixed(number))),
      ...Object.entries(rollout.pooled).map(([name, number]) => figure(name, fixed(number))),
      rollout.group.length > 0 && html("span", { class: "figure" }, rollout.flat ? "tied group" : "group", groupStrip(rollout.group, rollout.reward)),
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

function objectLine(rollout, row, object, index, film) {
  const credit = rollout.credit[index];
  const label = credit?.assigned ?? null;
  let assigned = label !== null ? "" : row.freeIds ? "no id" : "no entry";
  if (label && row.freeIds) assigned = /^-?\d+$/.test(label) ? `as id ${label}` : `as ${label}`;
  const name = button(
    { class: "object", "aria-pressed": false }, () => film.choose(film.chosen === index ? null : index),
    swatch(index), `object ${object.id} `, html("span", { class: "assigned" }, assigned),
    html("span", { class: "mean", title: "Mean credit" }, fixed(credit?.mean ?? null)),
  );
  const line = html("tr", {}, html("th", { scope: "row" }, name), ...row.frames.map((frame) => creditCell(credit?.frames[frame.number])));
  line.addEventListener("mouseenter", () => singleOut(line.closest("table"), index));
  line.addEventListener("mouseleave", () => singleOut(line.closest("table"), film.chosen));
  return line;
}

function frameButton(rollout, row, index, film) {
  const frame = row.frames[index];
  const attributes = { class: "zoom", "aria-label": `Enlarge frame ${frame.number}` };
  return button(attributes, () => enlarge(rollout, row, index, film), drawFrame(rollout, row, frame));
}

function filmstrip(rollout, row) {
  const film = {
    chosen: null,
    choose(index) {
      this.chosen = index;
      singleOut(table, index);
      table.querySelectorAll(".object").forEach((node, place) => node.setAttribute("aria-pressed", place === index));
    },
  };
  const cells = row.frames.map((frame, index) => html(
    "td", {}, html("small", {}, frameName(row, frame)), frameButton(rollout, row, index, film),
  ));
  const table = html(
    "table", { class: "film" }, html("tr", {}, html("th", {}, row.objects.length ? "" : "no object to find"), ...cells),
    ...row.objects.map((object, index) => objectLine(rollout, row, object, index, film)),
  );
  table.style.setProperty("--frames", row.frames.length);
  table.style.setProperty("--aspect", row.aspect);
  return html("div", { class: "scroll" }, table);
}

function remarks(rollout, row) {
  const drawn = new Set(row.frames.map((frame) => frame.number));
  const elsewhere = rollout.marks.filter((mark) => !drawn.has(mark[1])).length;
  const counts = { frames: row.framesLeftOut, objects: row.objectsLeftOut, predictions: rollout.marksLeftOut + elsewhere };
  const parts = Object.entries(counts).filter(([, count]) => count).map(([what, count]) => `${what}: ${count}`);
  return [
    ...rollout.notes.map((note) => html("p", { class: "note" }, note)),
    parts.length > 0 && html("p", { class: "quiet" }, `Scored but not drawn (${parts.join(", ")})`),
    row.unplaced.length > 0 && html(
      "div", { class: "text-answer unplaced" },
      html("p", { class: "quiet" }, "Neither the row nor its prompt says which frames these are, so nothing is drawn on them."),
      ...row.unplaced.map(picture),
    ),
  ];
}

function reading(rollout, row) {
  const value = (name, text) => html("span", {}, `${name} `, html("code", {}, text));
  return html("p", { class: "reading" }, row.gold && value("gold", row.gold), rollout.extracted !== null && value("read as", rollout.extracted));
}

function question(row, extracted = null) {
  const option = ([letter, text]) => {
    const marks = [letter.toUpperCase() === row.gold.trim().toUpperCase() && "gold", letter.toUpperCase() === extracted && "chosen"];
    return html("li", {}, html("b", {}, `${letter} `), text, ...marks.map((mark) => mark && html("span", { class: "chip" }, mark)));
  };
  return html(
    "div", { class: "text-answer" }, ...row.pictures.map(picture),
    row.options.length > 0 && html("ul", { class: "options" }, ...row.options.map(option)),
  );
}

function reasonLine(rollout) {
  return rollout.reason !== null && html("p", { class: "reason" }, html("code", {}, rollout.reason), " ", rollout.detail);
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

function rolloutFolds(rollout, open) {
  return [
    fold("Completion", rollout.completion, { preview: gist(rollout.completion), open }),
    rollout.judgeReply && fold("Judge", rollout.judgeReply),
  ];
}

function rowFolds(row) {
  const ids = Object.entries(row.ids).map(([name, id]) => `${name}: ${id}`);
  return [row.prompt && fold("Prompt", row.prompt), ids.length > 1 && fold("Ids", ids.join("\n"), { preview: ids.join(", ") })];
}

function card(rollout, row, { open = STYLES[row.style].isText } = {}) {
  return html(
    "article", { "data-kind": row.kind }, heading(rollout, row),
    row.query && html("p", { class: "query" }, row.query), reasonLine(rollout), ...STYLES[row.style].whole(rollout, row),
    ...rolloutFolds(rollout, open), ...rowFolds(row),
  );
}
