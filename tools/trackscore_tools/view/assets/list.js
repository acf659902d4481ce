// Every rollout, sorted and filtered.

const OUTCOMES = [["", "any outcome"], ["ok", "format ok"], ["failed", "any format failure"], ["tied", "in a tied group"]];
const COLUMNS = [["order", "order"], ["step", "step"], ["task", "task"], ["id", "id"], ["reward", "reward"], ["reason", "reason"]];

function sortLink([key, words], query) {
  const sort = query.sort ?? "-order";
  const arrow = { [key]: " \u2191", [`-${key}`]: " \u2193" }[sort] ?? "";
  return link("rollouts", { ...query, sort: sort === key ? `-${key}` : key, after: null }, words, arrow);
}

function rolloutLine(rollout) {
  const to = (...children) => link(`rollout/${rollout.address}`, {}, ...children);
  return [
    to("open"), rollout.step === null ? "" : String(rollout.step), rollout.kind,
    html("span", { class: "label", title: rollout.label }, rollout.label), rewardBadge(rollout.reward),
    rollout.reason && html("code", {}, rollout.reason), to(html("span", { class: "glimpse" }, rollout.glimpse || "(empty)")),
  ];
}

function listView() {
  const count = html("span", { id: "count" });
  const bar = filterBar(
    menu("task", "Task"), menu("outcome", "Outcome"), field("step", "Step, or 5-9"), field("low", "Reward from"),
    field("high", "Reward to"), field("id", "Any id, or prompt text"), field("text", "Completion text"), count,
  );
  const list = html("section", { class: "panel", id: "list" });
  return {
    node: html("div", {}, bar.node, list),
    load: ({ query }) => ask("rollouts", query),
    // Lines must not move from under the pointer.
    isInUse: () => list.matches(":hover"),
    clear({ query }) {
      bar.show(query, {});
      count.textContent = "";
      list.replaceChildren();
    },
    draw(page, { query }) {
      const reasons = page.choices.reasons.map((reason) => [reason, reason]);
      bar.show(query, { task: taskMenu(page.choices.tasks), outcome: [...OUTCOMES, ...reasons] });
      count.textContent = `${page.isCapped ? "over " : ""}${counted(page.count)} found`;
      list.replaceChildren(
        table([...COLUMNS.map((column) => sortLink(column, query)), "completion"], page.rollouts.map(rolloutLine)),
        html(
          "nav", { class: "links" },
          query.groups && link("rollouts", { ...query, groups: null, after: null }, `Only groups ${query.groups} are listed: show all`),
          query.after && link("rollouts", { ...query, after: null }, "First page"),
          page.hasMore && link("rollouts", { ...query, after: page.rollouts.at(-1).address }, "Next page"),
        ),
      );
    },
  };
}
