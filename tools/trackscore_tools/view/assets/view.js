// Shows the view that the address names, and again whenever the run has grown.

const VIEWS = new Map([["", overviewView], ["rollouts", listView], ["rollout", rolloutView], ["group", groupView], ["prompt", promptView]]);
const POLL_MILLISECONDS = 1000;

let current = { name: null, view: null };
let latestRequest = 0;
let shownVersion = null;
const troubles = { view: "", source: "" };

function showTrouble(kind, words) {
  troubles[kind] = words;
  byId("trouble").textContent = Object.values(troubles).filter(Boolean).join(" ");
  byId("trouble").hidden = !byId("trouble").textContent;
}

// `isNew` is false when only the data may have changed.
async function show(isNew) {
  const address = currentAddress();
  const name = VIEWS.has(address.view) ? address.view : "";
  if (isNew) byId("enlarged")?.close();
  if (name !== current.name) {
    current = { name, view: VIEWS.get(name)() };
    byId("view").replaceChildren(current.view.node);
    for (const tab of byId("tabs").children) tab.classList.toggle("here", tab.hash === `#/${name}`);
  }
  const [{ view }, request] = [current, ++latestRequest];
  current.isUndrawn ||= isNew;
  byId("view").setAttribute("aria-busy", current.isUndrawn);
  try {
    const data = await view.load(address);
    if (request !== latestRequest) return;
    view.draw(data, address, current.isUndrawn);
    showTrouble("view", "");
  } catch (error) {
    if (request !== latestRequest) return;
    // What an earlier address showed must not pass for this one's.
    if (current.isUndrawn) view.clear?.(address);
    showTrouble("view", error.message);
  }
  current.isUndrawn = false;
  byId("view").setAttribute("aria-busy", false);
}

async function follow() {
  try {
    const state = await ask("state");
    const version = `${state.restarts} ${state.rollouts}`;
    byId("state").textContent = `${counted(state.rollouts)} rollouts${state.isBehind ? " so far, reading\u2026" : ", following"}`;
    byId("rewards").textContent = state.rewards.length ? `Scored with ${state.rewards.join(", and ")}` : "";
    showTrouble("source", state.error ? `Nothing new can be read: ${state.error}` : "");
    if (version !== shownVersion && !current.view?.isInUse?.()) {
      const isFirst = shownVersion === null;
      shownVersion = version;
      await show(isFirst);
    }
  } catch {
    showTrouble("source", "The viewer does not answer. This page carries on when it is started again.");
    shownVersion &&= "lost";
  }
  setTimeout(follow, POLL_MILLISECONDS);
}

addEventListener("hashchange", () => show(true));
follow();
