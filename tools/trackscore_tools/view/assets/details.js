// One rollout, one group side by side, and one prompt across steps.

const missingPictures = (row) => row.picturesMissing > 0
  && html("p", { class: "quiet" }, `Pictures not found or not readable, and left blank: ${row.picturesMissing}. See --frames-dir.`);
const promptLink = (address) => link(`prompt/${address}`, {}, "This prompt across steps");
const groupName = (group) => {
  if (group.step !== null) return `step ${group.step}`;
  return group.time === null ? `line ${group.line}` : clock(group.time);
};

// A view that is drawn anew only when its own data changes, so that what the user has opened stays open.
function detailView(draw) {
  const node = html("div", { class: "detail" });
  let drawn = null;
  return {
    node,
    load: ({ path }) => ask(path),
    isInUse: () => Boolean(byId("enlarged")),
    clear() {
      drawn = null;
      node.replaceChildren();
    },
    draw(data, address) {
      const key = JSON.stringify([data, address]);
      if (key !== drawn) node.replaceChildren(...draw(data, address).filter(Boolean));
      drawn = key;
    },
  };
}

// What rollouts that stand side by side have in common, with a choice of the frame that they show.
function rowHeader(row, { path, query }, ...words) {
  const numbers = row.frames?.map((frame) => frame.number) ?? [];
  const chosen = numbers.includes(query.frame) ? query.frame : numbers.at(-1);
  const frames = numbers.map((frame) => button({ "aria-pressed": frame === chosen }, () => go(path, { frame }), frame));
  const node = html(
    "article", { class: "shared" },
    html("header", {}, html("b", {}, row.kind), html("span", { class: "label" }, row.label), ...words, html("span", { class: "quiet rules" }, row.rules)),
    row.query && html("p", { class: "query" }, row.query), STYLES[row.style].shared?.(row), ...rowFolds(row), missingPictures(row),
  );
  const chooser = row.frames && [html("div", { class: "toolbar", id: "frames" }, "Frame", ...frames), legend()];
  return { nodes: [node, ...(chooser || [])], chosen };
}

function smallCard(rollout, row, frameNumber, ...words) {
  const style = STYLES[row.style];
  return html(
    "article", {}, html("header", {}, rewardBadge(rollout.reward), ...partRewards(rollout), ...words, link(`rollout/${rollout.address}`, {}, "open")),
    style.small(rollout, row, frameNumber), reasonLine(rollout),
    ...rolloutFolds(rollout, style.isText),
  );
}

function sideBySide(row, cards) {
  const node = html("div", { class: row.frames ? "side-by-side" : "side-by-side wide" }, ...cards);
  node.style.setProperty("--aspect", row.aspect ?? 1);
  return node;
}

const rolloutView = () => detailView(({ row, rollout, prompt }, { parts: [entry] }) => [
  html("nav", { class: "links" }, link(`group/${entry}`, {}, "Its group, side by side"), promptLink(prompt)),
  row.frames && legend(), missingPictures(row), card(rollout, row, { open: true }),
]);

const groupView = () => detailView((group, address) => {
  const { row, rollouts } = group;
  const summary = `${groupName(group)}, ${counted(group.size)} rollouts, mean ${fixed(group.mean)}${group.flat ? ", tied" : ""}`;
  const header = rowHeader(row, address, html("span", { id: "summary" }, summary), groupStrip(group.group));
  const advantage = ({ reward }) => {
    const lead = reward - group.mean;
    return reward !== null && !group.flat && html("span", { class: "quiet", title: "From the group's mean" }, `${lead < 0 ? "\u2212" : "+"}${Math.abs(lead).toFixed(2)}`);
  };
  const all = rollouts.length < group.size && link("rollouts", { groups: group.id }, `These are the best ${rollouts.length}: list all`);
  return [
    html("nav", { class: "links" }, promptLink(group.prompt), all), ...header.nodes,
    sideBySide(row, rollouts.map((rollout) => smallCard(rollout, row, header.chosen, advantage(rollout)))),
  ];
});

const promptView = () => detailView(({ groups, count }, address) => {
  const drawn = groups.filter((group) => group.best);
  const listed = `${counted(count)} group${count === 1 ? "" : "s"}${count > groups.length ? `, of which ${groups.length} are shown` : ""}`;
  const header = rowHeader(drawn.at(-1).row, address, html("span", { id: "summary" }, listed));
  const hasSteps = groups.every((group) => group.step !== null);
  const xOf = (group) => (hasSteps ? group.step : groups.indexOf(group));
  const point = (group, y) => ({ x: xOf(group), y, words: `${groupName(group)}: ${fixed(y, 3)}`, href: `#/group/${group.address}` });
  const lines = [
    { colour: "#8a94a6", loose: true, points: groups.flatMap((group) => [...new Set(group.group)].map((y) => point(group, y))) },
    { colour: lineColour(0), points: groups.filter((group) => group.mean !== null).map((group) => point(group, group.mean)) },
  ];
  const xName = (x) => groupName(groups.find((group) => xOf(group) === x));
  const steps = groups.map((group) => [
    link(`group/${group.address}`, {}, groupName(group)), fixed(group.mean, 3), groupStrip(group.group),
    `${counted(group.failures)} of ${counted(group.size)}`,
  ]);
  return [
    header.nodes[0],
    html(
      "div", { class: "panels" }, panel("course", "Each reward, and the mean", chart(lines, { xName, yName: String })),
      panel("steps", "Its groups", table(["group", "mean", "rewards, 0 to 1", "format failures"], steps)),
    ),
    html("h2", {}, `The best rollout of ${drawn.length < count ? `${drawn.length} of its groups` : "each group"}`), ...header.nodes.slice(1),
    sideBySide(drawn[0].row, drawn.map((group) => smallCard(group.best, group.row, header.chosen, link(`group/${group.address}`, {}, groupName(group))))),
  ];
});
