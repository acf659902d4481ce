// What `compare` says of each further run, against the first.

function verdictNodes({ run, error, words, overall, tasks, steps, gained, lost }) {
  const [a, b] = [runLetter(0), runLetter(run)];
  const title = html("h2", {}, `${runTitle(run)} against ${runTitle(0)}`);
  if (error) return [title, quiet(`No verdict: ${error}.`)];
  const figures = (name, each) => [
    name, signed(each.difference, 3), each.interval?.map((end) => signed(end, 3)).join(" to ") ?? "\u2013",
    fixed(each.a, 3), fixed(each.b, 3), counted(each.rows),
  ];
  const change = (row) => [
    link(`prompt/${row.prompt}`, { also: row.also === row.prompt ? null : row.also }, String(row.name ?? `${row.task}, line ${row.line_a}`)),
    fixed(row.a), fixed(row.b),
  ];
  const when = (side) => steps[side] && stretchName({ axis: "step", first: steps[side][0], last: steps[side][1] });
  return [
    title, html("p", { class: "verdict" }, words.replace(/^B\b/, b)),
    steps.a && steps.b && quiet(`On the rows that both have where they end: ${a} at ${when("a")}, and ${b} at ${when("b")}.`),
    html(
      "div", { class: "columns" },
      table(["task", `${b} \u2212 ${a}`, "95% interval", a, b, "rows"], [...Object.entries(tasks), ["all", overall]].map((line) => figures(...line))),
      ...[["gained most", gained], ["lost most", lost]].map(([name, rows]) => rows.length > 0 && table([name, a, b], rows.slice(0, 3).map(change))),
    ),
  ];
}

function verdictsPart() {
  const draw = ({ verdicts }) => verdicts.map((verdict) => html("section", { class: "panel verdicts" }, ...verdictNodes(verdict)));
  return slowPart("verdicts", draw, html("section", { class: "panel verdicts" }, quiet("Comparing the runs\u2026")));
}
