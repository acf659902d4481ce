// The runs as a whole: how they are doing now, and their figures over the steps.

function resumeNotice({ run, step, time, last_step: last }) {
  return html(
    "p", { class: "notice" }, `${runNames.length > 1 ? runTitle(run) : "This run"} was resumed at step ${step} (${clock(time)}). `,
    `Its earlier steps ${step} to ${last} were abandoned: they are dotted in the charts, and count in no figure. `,
    link("rollouts", { run, history: "abandoned" }, "List them"),
  );
}

function taskTable(tasks, query) {
  const lines = tasks.map((task) => {
    const to = (outcome, ...words) => link("rollouts", { ...query, run: task.run, task: task.kind, outcome }, ...words);
    const figures = MEASURES.map((measure) => to(measure.outcome, valueInWords(measure, task)));
    return [to(null, task.kind, " ", runChip(task.run)), counted(task.groups), counted(task.scored + task.invalid), ...figures];
  });
  const stepless = tasks.reduce((count, task) => count + task.stepless, 0);
  return panel(
    "tasks", query.step ? "All the chosen steps" : "The whole run",
    table(["task", "groups", "rollouts", ...MEASURES.map(({ title }) => title.toLowerCase())], lines),
    stepless > 0 && quiet(`Groups without a step, left out of the charts: ${counted(stepless)}`),
  );
}

function overviewView() {
  const bar = filterBar(menu("task", "Task"), field("step", "Step, or 5-9"));
  const [body, nowLines, findings] = [html("div", { class: "stack" }), html("div"), html("div")];
  const [now, diagnosis] = [panel("now", "Now", nowLines), panel("findings", "Diagnosis of the latest steps", findings)];
  const [part, verdicts, hidden] = [partKeeper(), verdictsPart(), new Set()];
  let drawn = null;

  const drawCharts = () => MEASURES.forEach((measure, index) => drawMeasure(charts[index], measure, drawn));
  const charts = MEASURES.map((measure) => chart({
    height: measure === REWARD ? 260 : 170, legend: measure === REWARD, hidden, onSwitch: () => setTimeout(drawCharts),
  }));
  const [reward, ...shares] = MEASURES.map(({ id, title }, index) => panel(id, title, charts[index].node));
  reward.firstChild.append(html("small", {}, "Click a point, or drag over some steps, to see why"));
  const smallCharts = html("div", { class: "small-charts" }, ...shares);

  function drawNow(series, query) {
    const tasks = series.now.map((line) => {
      const own = part(["task", line.run, line.kind, query], taskParts);
      arrange(own.node, [part(line, () => nowLine(line)), own.drift.node]);
      return own;
    });
    arrange(nowLines, tasks.map(({ node }) => node));
    arrange(findings, tasks.map((own) => own.findings.node));
    for (const name of ["drift", "findings"]) tasks.forEach((own, index) => own[name].refresh(latestOf(series.now[index]), series.now[index]));
  }

  return {
    node: html("div", {}, bar.node, body),
    load: ({ query }) => ask("series", query),
    clear({ query }) {
      bar.show(query);
      body.replaceChildren();
    },
    draw(series, { query }) {
      bar.show(query, { task: taskMenu(series.choices.tasks) });
      const isEmpty = !series.tasks.length;
      const nothing = series.choices.tasks.length ? "No rollout passes these filters." : "No rollouts yet. They will appear here as they are scored.";
      arrange(body, isEmpty ? [html("p", { class: "empty" }, nothing)] : [
        ...series.resumes.map((resume) => part(resume, () => resumeNotice(resume))),
        ...(series.points.length ? [now, runNames.length > 1 && verdicts.node, reward, smallCharts, diagnosis] : []),
        part([series.tasks, query], () => taskTable(series.tasks, query)),
      ]);
      if (series.points.length) {
        drawn = series;
        drawCharts();
        drawNow(series, query);
        if (runNames.length > 1) verdicts.refresh({});
      }
      part.sweep();
    },
  };
}
