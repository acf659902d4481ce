// One prompt across the steps, in each run.

function promptLines(runs, query) {
  const hasSteps = runs.every(({ groups }) => groups.every((group) => group.step !== null));
  const lines = runs.flatMap(({ groups }, run) => {
    const live = groups.filter((group) => !group.isAbandoned && group.mean !== null);
    const lineOf = (name, y, looks) => ({
      label: runNames.length > 1 ? `${runLetter(run)}: ${name}` : name, colour: lineColour(run), ...looks,
      // One step may have several groups of a prompt. The table lists them all.
      points: [...new Map(live.map((group, turn) => [hasSteps ? group.step : turn + 1, group]))].map(([x, group]) => ({
        x, y: y(group), words: [`${groupName(group)}: ${fixed(y(group), 3)}`], open: () => go(`group/${group.address}`, { run, frame: query.frame }),
      })),
    });
    const ends = { colour: faded(lineColour(run)), dash: [2, 3] };
    return live.length ? [lineOf("best", (group) => group.group[0], ends), lineOf("worst", (group) => group.group.at(-1), ends), lineOf("mean", (group) => group.mean)] : [];
  });
  return [lines, { xTitle: hasSteps ? "step" : "group", yName: String }];
}

function groupTable(runs, query) {
  const all = runs.flatMap(({ groups }, run) => groups.map((group) => [group, run])).sort(([a], [b]) => a.step - b.step);
  const lines = all.map(([group, run]) => [
    link(`group/${group.address}`, { run, frame: query.frame }, runNames.length > 1 && `${runLetter(run)}: `, groupName(group), group.isAbandoned && ", abandoned"),
    fixed(group.mean, 3), groupStrip(group.group), `${counted(group.failures)} of ${counted(group.size)}`,
  ]);
  return table(["group", "mean", "rewards, 0 to 1", "format failures"], lines);
}

// A group's best rollout, above its worst.
function pairOf(group, run, frame, ...heading) {
  const card = (end) => group[end] && fill(smallCard(group[end], group.row, frame, html("span", { class: "quiet" }, end)), { class: end }, []);
  const name = link(`group/${group.address}`, { run, frame }, groupName(group), group.isAbandoned && ", abandoned");
  return html("div", { class: "pair" }, html("p", {}, name, " ", ...heading), card("best"), card("worst"));
}

function lastGroups(runs, row, frame, part) {
  const pairs = runs.map(({ groups }, run) => {
    const last = groups.findLast((group) => group.best);
    return last && part(["last", last, frame], () => pairOf(last, run, frame, runChip(run)));
  });
  return [html("h2", { class: "title" }, "Its last group in each run"), fill(sideBySide(part, "last", row, pairs), { id: "last" }, [])];
}

function someGroups({ groups, count }, run, frame, part) {
  const drawn = groups.filter((group) => group.best);
  const title = (words) => html("h2", { class: "title" }, words, runChip(run));
  if (!drawn.length) return [title("Not asked in this run")];
  return [
    title(`The best and the worst of ${drawn.length < count ? `${drawn.length} of its ${counted(count)} groups` : "each group"}`),
    sideBySide(part, run, drawn[0].row, drawn.map((group) => part([group, frame], () => pairOf(group, run, frame)))),
  ];
}

function promptView() {
  const course = chart({ height: 240, legend: true });
  const steps = panel("steps", "Its groups", table([], []));
  const panels = html("div", { class: "panels" }, panel("course", "Its rewards", course.node), steps);
  return detailView(({ runs }, { query }, part) => {
    const { row } = runs.flatMap(({ groups }) => groups).findLast((group) => group.row);
    const [frame, [lines, chartFrame]] = [frameOf(row, query.frame), promptLines(runs, query)];
    // Only the table is replaced, so that its box stays scrolled as it is.
    steps.lastChild.replaceChildren(groupTable(runs, query).firstChild);
    course.node.parentNode.hidden = !lines.length;
    if (lines.length) course.update(lines, chartFrame);
    return [
      part({ ...row, step: null }, () => rowHeader(row)), panels, frameChooser(part, row, frame),
      ...(runs.length > 1 ? lastGroups(runs, row, frame, part) : []),
      ...runs.flatMap((each, run) => someGroups(each, run, frame, part)),
    ];
  });
}
