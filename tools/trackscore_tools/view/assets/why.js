// Some steps of one task: what is wrong there, what changed against the steps before, and rollouts of each.

const [THESE_STEPS, STEPS_BEFORE] = ["#f0a81f38", "#8a94a630"];

function changePanel({ these, before, worse, reasons }, listed) {
  const to = (measure, ...children) => link("rollouts", { ...listed, outcome: measure.outcome, sort: "reward" }, ...children);
  const lines = reasons.map((each) => [
    link("rollouts", { ...listed, outcome: each.reason }, html("code", {}, each.reason)),
    share(each.these, these.scored), before ? share(each.before, before.scored) : "\u2013",
  ]);
  return panel(
    "changes", before ? `What changed against ${stretchName(before)}` : "These are the task's first steps",
    figureTiles(these, before, "before", worse, to),
    lines.length > 0 && table(["format failures, by reason", stretchName(these), "before"], lines),
  );
}

function exampleColumn(part, id, title, examples) {
  const cards = examples.map(({ rollout, row }) => part([rollout, row], () => smallCard(
    rollout, row, null, html("span", { class: "label" }, row.label), row.step !== null && html("span", { class: "quiet" }, `step ${row.step}`),
  )));
  return arrange(part(id, () => html("section", { id })), [html("h2", { class: "title" }, title), sideBySide(part, id, examples[0].row, cards)]);
}

function whyView() {
  const course = chart({ height: 190 });
  const coursePanel = panel("course", "Mean reward", course.node);
  const load = async ({ query }) => {
    const [changes, series] = await Promise.all([ask("changes", query), ask("series", { task: query.task })]);
    const ofRun = (points) => points.filter(({ run }) => run === Number(query.run ?? 0));
    const own = Object.fromEntries(["points", "abandoned", "withoutRewards"].map((name) => [name, ofRun(series[name])]));
    return { changes, series: { ...series, ...own } };
  };
  return detailView(({ changes, series }, { query }, part) => {
    const { these, before, examples } = changes;
    const listed = { run: query.run, task: query.task, ...stretchQuery(these) };
    const causes = part(["causes", listed], () => slowPart("findings", (reply, _, hasDropped) => findingNodes(reply, hasDropped), quiet("Looking\u2026")));
    if (causes.of !== these.groups + these.scored) causes.refresh(listed, "reward" in changes.worse);
    causes.of = these.groups + these.scored;
    const band = (stretch, colour) => stretch && { from: stretch.first, to: stretch.last, colour };
    drawMeasure(course, REWARD, series, [band(before, STEPS_BEFORE), band(these, THESE_STEPS)].filter(Boolean));
    const columns = (name, ...nodes) => arrange(part(name, () => html("div", { class: "halves" })), nodes);
    return [
      html(
        "h2", { class: "title", id: "chosen" }, `${query.task} at ${stretchName(these)}`, runChip(Number(query.run ?? 0)),
        link("rollouts", { ...listed, sort: "reward" }, `List its ${plural(these.scored + these.invalid, "rollout")}`),
      ),
      part(["why", listed], () => panel("causes", "Why", causes.node)),
      columns("figures", part([these, before, listed], () => changePanel(changes, listed)), coursePanel),
      columns(
        "examples", exampleColumn(part, "these", `Among the worst of ${stretchName(these)}`, examples.these),
        examples.before.length > 0 && exampleColumn(part, "before", `Typical of ${stretchName(before)}, on the same prompts if it had them`, examples.before),
      ),
    ];
  }, load);
}
