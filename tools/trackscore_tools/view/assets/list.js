// Every rollout, sorted and filtered.

const OUTCOMES = [["", "any outcome"], ["ok", "format ok"], ["failed", "any format failure"], ["cut_off", "cut off"], ["tied", "in a tied group"]];
const HISTORIES = [["", "live history"], ["abandoned", "abandoned history"]];
const COLUMNS = ["order", "step", "task", "id", "reward", "reason"];

function sortLink(key, query) {
  const sort = query.sort ?? "-order";
  const arrow = { [key]: " \u2191", [`-${key}`]: " \u2193" }[sort] ?? "";
  return amendingLink({ sort: sort === key ? `-${key}` : key }, key, arrow);
}

const excerpt = (kind, [before, match, after]) => html("span", { class: kind }, before, match && html("mark", {}, match), after);

function rolloutLine(rollout, run) {
  const to = (...children) => link(`rollout/${rollout.address}`, { run }, ...children);
  const glimpse = rollout.glimpse.some(Boolean) ? rollout.glimpse : ["(empty)"];
  const cells = [
    [to("open")], [rollout.step === null ? "" : String(rollout.step)], [rollout.kind],
    [html("span", { class: "label", title: rollout.label }, rollout.label), rollout.found && excerpt("found", rollout.found)],
    [rewardBadge(rollout.reward)], [rollout.reason && html("code", {}, rollout.reason)], [to(excerpt("glimpse", glimpse))],
  ];
  return html("tr", { "data-address": rollout.address }, ...cells.map((cell) => html("td", {}, ...cell)));
}

// The address may be that of the first page already, if only the user's place held the list still.
function toFirstPage() {
  const { query } = currentAddress();
  scrollTo(0, 0);
  if (Object.keys(FIRST_PAGE).some((cursor) => cursor in query)) return amend({});
  delete currentPlace().top;
  return show();
}

function pager({ rollouts, hasEarlier, hasMore }, query) {
  const turn = (kind, cursor, words) => fill(amendingLink(cursor, words), { class: kind }, []);
  return html(
    "nav", { class: "links" },
    query.groups && amendingLink({ groups: null }, "Only some groups are listed: show all"),
    hasEarlier && button({ class: "first" }, toFirstPage, "First page"),
    hasEarlier && rollouts.length > 0 && turn("previous", { before: rollouts[0].address }, "\u2190 Previous page"),
    hasMore && turn("next", { after: rollouts.at(-1).address }, "Next page \u2192"),
  );
}

function listView() {
  const count = html("span", { id: "count" });
  const bar = filterBar(
    menu("run", "Run"), menu("task", "Task"), menu("outcome", "Outcome"), menu("history", "History"), field("step", "Step, or 5-9"),
    field("low", "Reward from"), field("high", "Reward to"), field("id", "Any id, or prompt text"), field("text", "Completion text"), count,
  );
  const [head, body, part] = [html("tr"), html("tbody"), partKeeper()];
  const lines = html("div", { class: "scroll" }, html("table", {}, html("thead", {}, head), body));
  const list = html("section", { class: "panel", id: "list" });
  // The place that is drawn, and the first rollout there.
  let [place, top] = [null, null];

  body.addEventListener("click", ({ target }) => {
    if (target.closest("a")) Object.assign(place, { top, opened: target.closest("tr").dataset.address });
  });

  return {
    node: html("div", {}, bar.node, list),
    // New rollouts push in at the top, but not while somebody reads further down, or comes back to a line.
    load({ query }) {
      const here = currentPlace();
      const isInUse = here === place && (scrollY > 0 || body.matches(":hover") || !getSelection().isCollapsed);
      const from = isInUse ? top : here.top;
      const plain = () => ask("rollouts", query);
      // That rollout is gone if the run was rewritten.
      return from ? ask("rollouts", { ...query, ...FIRST_PAGE, from }).catch(plain) : plain();
    },
    clear({ query }) {
      bar.show(query);
      count.textContent = "";
      list.replaceChildren();
    },
    draw(page, { query }) {
      [place, top] = [currentPlace(), page.rollouts[0]?.address];
      const reasons = page.choices.reasons.filter((reason) => reason !== "cut_off").map((reason) => [reason, reason]);
      bar.show(query, {
        run: runNames.map((_, run) => [run ? String(run) : "", runTitle(run)]), task: taskMenu(page.choices.tasks),
        outcome: [...OUTCOMES, ...reasons], history: page.wasResumed ? HISTORIES : [],
      });
      count.textContent = `${page.isCapped ? "over " : ""}${counted(page.count)} found`;
      arrange(head, [...COLUMNS.map((key) => html("th", {}, sortLink(key, query))), html("th", {}, "completion")]);
      arrange(body, page.rollouts.map((rollout) => part([rollout, query.run], () => rolloutLine(rollout, query.run))));
      for (const line of body.children) line.classList.toggle("opened", line.dataset.address === place.opened);
      arrange(list, [pager(page, query), page.rollouts.length ? lines : html("p", { class: "empty" }, "No rollout passes these filters."), pager(page, query)]);
      part.sweep();
    },
  };
}
