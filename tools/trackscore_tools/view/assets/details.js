// One rollout, and one group side by side.

const missingPictures = (row) => row.picturesMissing > 0
  && quiet(`Pictures not found or not readable, and left blank: ${row.picturesMissing}. See --frames-dir.`);
const abandonedNotice = () => html("p", { class: "notice" }, "This was abandoned when the run was resumed from an earlier checkpoint, and counts in no figure.");
const promptLink = (address, { frame }) => link(`prompt/${address}`, { frame }, runNames.length > 1 ? "This prompt in each run" : "This prompt across steps");
const groupName = (group) => {
  if (group.step !== null) return `step ${group.step}`;
  return group.time === null ? `line ${group.line}` : clock(group.time);
};

// `draw` gives the view's nodes. Those that it makes through `part` stay as they are while their data does.
function detailView(draw, load = ({ path, query }) => ask(path, query)) {
  const [node, part] = [html("div", { class: "detail" }), partKeeper()];
  return {
    node,
    load,
    clear: () => node.replaceChildren(),
    draw(data, address) {
      arrange(node, draw(data, address, part));
      part.sweep();
    },
  };
}

// What has the frames: the row itself, or one of its parts.
const filmOf = (row) => [row, ...(row.parts ?? [])].find((some) => some.frames);

// The frame that the address names, or else the last of those that show the most objects.
function frameOf(row, wanted) {
  const film = filmOf(row);
  const numbers = film?.frames.map((frame) => frame.number) ?? [];
  const visible = (number) => film.objects.filter((object) => object.shapes[number]).length;
  return numbers.includes(wanted) ? wanted : numbers.reduce((best, number) => (visible(number) >= visible(best) ? number : best), numbers[0]);
}

// What rollouts that stand side by side have in common.
function rowHeader(row) {
  return html(
    "article", { class: "shared" },
    html("header", {}, html("b", {}, row.kind), html("span", { class: "label" }, row.label), html("span", { class: "quiet rules" }, row.rules)),
    row.query && html("p", { class: "query" }, row.query), STYLES[row.style].shared?.(row), ...rowFolds(row), missingPictures(row),
  );
}

function frameChooser(part, row, chosen) {
  const frames = filmOf(row)?.frames;
  const choice = ({ number }) => button({ "aria-pressed": number === chosen }, () => amend({ frame: number }), number);
  return frames && part([frames, chosen], () => html("div", {}, html("div", { class: "toolbar", id: "frames" }, "Frame", ...frames.map(choice)), legend()));
}

function smallCard(rollout, row, frameNumber, ...words) {
  const style = STYLES[row.style];
  return html(
    "article", { "data-address": `${rollout.run} ${rollout.address}` },
    html("header", {}, rewardBadge(rollout.reward), ...partRewards(rollout), ...words, link(`rollout/${rollout.address}`, { run: rollout.run }, "open")),
    style.small(rollout, row, frameOf(row, frameNumber)), reasonLine(rollout), ...rolloutFolds(rollout, style.isText),
  );
}

function sideBySide(part, name, row, cards) {
  const node = part(["cards", name], () => html("div"));
  node.className = row.frames ? "side-by-side" : "side-by-side wide";
  node.style.setProperty("--aspect", row.aspect ?? 1);
  return arrange(node, cards);
}

const rolloutView = () => detailView(({ row, rollout, prompt, isAbandoned }, { parts: [entry], query }, part) => [
  html("nav", { class: "links" }, link(`group/${entry}`, { run: query.run }, "Its group, side by side"), promptLink(prompt, query), runChip(rollout.run)),
  isAbandoned && abandonedNotice(), filmOf(row) && legend(), missingPictures(row),
  part([rollout, row], () => fill(card(rollout, row, { open: true }), { class: "whole", "data-address": `${rollout.run} ${rollout.address}` }, [])),
]);

const groupView = () => detailView((group, { query }, part) => {
  const { row, rollouts } = group;
  const frame = frameOf(row, query.frame);
  const summary = `${groupName(group)}, ${plural(group.size, "rollout")}, mean ${fixed(group.mean)}${group.flat ? ", tied" : ""}`;
  const cards = rollouts.map((rollout) => {
    const node = part([rollout, row, frame], () => smallCard(rollout, row, frame, html("span", { class: "quiet lead", title: "From the group's mean" })));
    node.querySelector(".lead").textContent = rollout.reward === null || group.flat ? "" : signed(rollout.reward - group.mean);
    return node;
  });
  const leftOut = group.size - rollouts.length;
  const all = link("rollouts", { run: query.run, groups: group.entry, sort: "-reward", history: group.isAbandoned ? "abandoned" : null }, "List all");
  const gap = html("p", { class: "gap" }, `The best ${cards.length / 2} are above and the worst ${cards.length / 2} below, with ${counted(leftOut)} between them. `, all);
  if (leftOut) cards.splice(cards.length / 2, 0, gap);
  const turn = (kind, words) => group[kind] && fill(link(`group/${group[kind]}`, query, words), { class: kind }, []);
  return [
    html("nav", { class: "links" }, promptLink(group.prompt, query), turn("earlier", "\u2190 Its earlier group"), turn("later", "Its later group \u2192")),
    group.isAbandoned && abandonedNotice(),
    html("h2", { class: "title" }, html("span", { id: "summary" }, summary), groupStrip(group.group), runChip(rollouts[0].run)),
    part(row, () => rowHeader(row)), frameChooser(part, row, frame), sideBySide(part, "group", row, cards),
  ];
});
