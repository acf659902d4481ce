// The run as a whole: its figures over steps, and what `diagnose` finds.

const MEASURES = [
  { id: "reward", title: "Mean reward", part: "total", whole: "scored", list: {} },
  { id: "failures", title: "Format failures", part: "failures", whole: "scored", list: { outcome: "failed" } },
  { id: "tied", title: "Tied groups, which teach GRPO nothing", part: "tied", whole: "couldTie", list: { outcome: "tied" } },
];

function measureChart(measure, series, colours) {
  const isShare = measure.id !== "reward";
  const rangeOf = (start) => (series.width > 1 ? `${start}-${start + series.width - 1}` : String(start));
  const xName = (start) => {
    if (series.axis === "step") return `step ${rangeOf(start)}`;
    const point = series.points.find((other) => other.start === start);
    return point.time === null ? `line ${point.line}` : clock(point.time);
  };
  const lines = series.tasks.map(({ kind }) => ({
    colour: colours(kind),
    points: series.points.filter((point) => point.kind === kind && point[measure.whole]).map((point) => {
      const [part, whole] = [point[measure.part], point[measure.whole]];
      const value = isShare ? `${counted(part)} of ${counted(whole)}` : fixed(part / whole, 3);
      const href = withQuery("#/rollouts", { task: kind, [series.axis]: rangeOf(point.start), ...measure.list });
      return { x: point.start, y: part / whole, words: `${kind}, ${xName(point.start)}: ${value}`, href };
    }),
  }));
  const yName = (y) => (isShare ? `${Math.round(y * 100)}%` : String(y));
  return panel(measure.id, measure.title, chart(lines, { xName, yName }));
}

function taskTable(series, query, colours) {
  const lines = series.tasks.map((task) => {
    const mark = html("i", { class: "swatch" });
    mark.style.background = colours(task.kind);
    const to = (outcome, ...words) => link("rollouts", { ...query, task: task.kind, outcome }, ...words);
    const part = (count, total) => [share(count, total), html("small", {}, ` ${counted(count)} of ${counted(total)}`)];
    return [
      to(null, mark, task.kind), counted(task.groups), counted(task.scored),
      fixed(task.scored ? task.total / task.scored : null, 3),
      to("failed", ...part(task.failures, task.scored)), to("tied", ...part(task.tied, task.couldTie)),
      task.invalid ? to("invalid_row", counted(task.invalid)) : "0",
    ];
  });
  const headings = ["task", "groups", "rollouts", "mean reward", "format failures", "tied groups", "without a reward"];
  return panel("tasks", "By task", table(headings, lines));
}

function drawFindings({ of, diagnosis }) {
  if (!diagnosis) return [html("p", { class: "quiet" }, "No rollout has a reward yet.")];
  const examined = diagnosis.rollouts < of ? `A sample of ${counted(diagnosis.rollouts)} of ${counted(of)}` : `The ${counted(of)}`;
  return [
    html("p", { class: "quiet" }, `${examined} rollouts, read in other ways. Their mean reward is ${fixed(diagnosis.mean_reward)}.`),
    ...diagnosis.findings.map((words) => html("p", { class: "finding" }, words)),
    html("ul", {}, ...Object.entries(diagnosis.shares).map(([words, part]) => html("li", {}, `${share(part, 1)} ${words}`))),
  ];
}

function overviewView() {
  const bar = filterBar(menu("task", "Task"), field("step", "Step, or 5-9"));
  const [charts, tasks, findings] = [html("div", { class: "panels charts" }), html("div"), html("div")];
  const lower = html("div", { class: "lower" }, tasks, panel("findings", "Diagnosis", findings));
  let diagnosing = null;

  // It takes longer than the rest, which does not wait for it.
  async function diagnose(query, isNew) {
    if (isNew) findings.replaceChildren(html("p", { class: "quiet" }, "Looking\u2026"));
    else if (diagnosing) return Object.assign(diagnosing, { isStale: true });
    const own = (diagnosing = {});
    const drawn = await ask("findings", query).then(drawFindings, (error) => [html("p", { class: "quiet" }, error.message)]);
    if (diagnosing !== own) return;
    findings.replaceChildren(...drawn);
    diagnosing = null;
    if (own.isStale) diagnose(query, false);
  }

  return {
    node: html("div", {}, bar.node, charts, lower),
    load: ({ query }) => ask("series", query),
    draw(series, { query }, isNew) {
      bar.show(query, { task: taskMenu(series.choices.tasks) });
      const colours = (kind) => lineColour(series.choices.tasks.indexOf(kind));
      charts.replaceChildren(...MEASURES.map((measure) => measureChart(measure, series, colours)));
      const note = series.stepless > 0 && html("p", { class: "quiet" }, `Groups without a step, left out of the charts: ${counted(series.stepless)}`);
      tasks.replaceChildren(fill(taskTable(series, query, colours), {}, [note]));
      diagnose(query, isNew);
    },
  };
}
