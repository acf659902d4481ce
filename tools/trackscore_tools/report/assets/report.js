// The report's list of rollouts, and its filters.

const DATA = JSON.parse(byId("data").textContent);
const SETS = ["worst", "best", "sample"];

function setUpList() {
  const rank = (rollout) => SETS.indexOf(rollout.set) * 4 + (rollout.set === "best" ? -1 : 1) * rollout.reward;
  const entries = [...DATA.rollouts].sort((a, b) => rank(a) - rank(b)).map((rollout) => {
    const row = DATA.rows[rollout.row];
    const text = [rollout.completion, rollout.policy, ...Object.values(row.ids), row.query, row.prompt].join("\n").toLowerCase();
    return { rollout, row, text, node: card(rollout, row) };
  });
  byId("rollouts").append(...entries.map((entry) => entry.node));

  const distinct = (values) => [...new Set(values)].filter(Boolean).sort();
  const outcomes = new Map([
    ["any outcome", () => true],
    ["format ok", (rollout) => !rollout.reason],
    ["in a tied group", (rollout) => rollout.flat],
    ...distinct(DATA.rollouts.map((rollout) => rollout.reason)).map((reason) => [reason, (rollout) => rollout.reason === reason]),
  ]);
  byId("outcome").append(...[...outcomes.keys()].map((name) => new Option(name)));
  const kinds = distinct(entries.map((entry) => entry.row.kind));
  byId("kind").append(new Option("any task", ""), ...kinds.map((kind) => new Option(kind)));

  let chosenSet = "all";
  const buttons = ["all", ...SETS].map((name) => button({ value: name }, () => {
    chosenSet = name;
    filter();
  }, name));
  byId("sets").append(...buttons);

  function filter() {
    const [kind, words] = [byId("kind").value, byId("search").value.toLowerCase()];
    const wanted = outcomes.get(byId("outcome").value);
    for (const { rollout, row, text, node } of entries) {
      const inSet = chosenSet === "all" || chosenSet === rollout.set;
      node.hidden = !(inSet && (!kind || kind === row.kind) && wanted(rollout) && text.includes(words));
    }
    for (const node of buttons) node.setAttribute("aria-pressed", node.value === chosenSet);
    byId("count").textContent = `${entries.filter((entry) => !entry.node.hidden).length} of ${entries.length}`;
  }
  for (const id of ["kind", "outcome"]) byId(id).addEventListener("change", filter);
  byId("search").addEventListener("input", filter);
  filter();
}

embeddedPictures.push(...DATA.pictures);
byId("notes").before(legend());
setUpList();
