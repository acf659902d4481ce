// How each task is doing in its latest steps, and what is wrong there.

const withCode = (words) => words.split("`").map((some, index) => (index % 2 ? html("code", {}, some) : some));

function findingNode({ what, remedy }) {
  return html("div", { class: "finding" }, html("b", {}, what.replace(/\.?$/, ".")), html("p", {}, "Remedy: ", ...withCode(remedy), "."));
}

function findingNodes({ findings, examined, of }, hasDropped) {
  const sample = examined < of ? `a sample of ${counted(examined)} of the ${counted(of)}` : `all ${counted(of)}`;
  const nothing = hasDropped
    ? "No fault of form, and no blind answer, explains the drop: the answers are less accurate, or the prompts harder."
    : "No fault was found.";
  return findings.length ? findings.map(findingNode) : [html("p", { class: "nothing" }, nothing), quiet(`Examined: ${sample} rollouts.`)];
}

// `then` is what the figures are set against, and `name` what that is called.
function figureTiles(now, then, name, worse, to) {
  return html("div", { class: "now-figures" }, ...MEASURES.map((measure) => fill(
    to(measure, html("small", {}, measure.title), html("b", {}, valueInWords(measure, now)), then && html("small", {}, `${name} ${valueInWords(measure, then)}`)),
    { class: measure.id in worse ? "worse" : "", "data-measure": measure.id }, [],
  )));
}

function statusOf({ latest, best, worse }) {
  const [worst] = Object.keys(worse).sort((a, b) => worse[b] - worse[a] || (b === "invalid") - (a === "invalid"));
  if (worst === "reward") return `reward down ${Math.round(worse.reward * 100)}%`;
  if (worst) return MEASURES.find(({ id }) => id === worst).title.toLowerCase();
  if (!best) return "just begun";
  return valueOf(REWARD, latest) >= valueOf(REWARD, best) ? "at its best" : "near its best";
}

const latestOf = ({ run, kind, latest }) => ({ run, task: kind, ...stretchQuery(latest) });

function nowLine(line) {
  const { latest, best, worse } = line;
  const why = (_, ...children) => link("why", latestOf(line), ...children);
  const isWorse = Object.keys(worse).length > 0;
  return html(
    "div", { class: "now-line" },
    html(
      "div", { class: "now-task" }, html("h3", {}, line.kind), runChip(line.run),
      fill(why(null, statusOf(line), isWorse && ": why?"), { class: isWorse ? "status worse" : "status" }, []),
      html("small", {}, stretchName(latest), best && `, against its best before, ${stretchName(best)}`),
    ),
    figureTiles(latest, best, "at best", worse, why),
  );
}

// The parts of one task that the page does not wait for.
function taskParts() {
  const warning = ({ warning }, query) => [warning && html("p", { class: "warning" }, `${warning.what}. `, link("why", query, "See them"))];
  const findings = (reply, query, line) => [
    html("h3", {}, link("why", query, line.kind), " ", runChip(line.run), " ", html("small", {}, stretchName(line.latest))),
    ...findingNodes(reply, "reward" in line.worse),
  ];
  return { node: html("div", { class: "now" }), drift: slowPart("drift", warning), findings: slowPart("findings", findings, quiet("Looking\u2026")) };
}
