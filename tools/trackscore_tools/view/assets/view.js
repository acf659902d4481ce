// Shows the view that the address names, and again whenever a run has grown.

const VIEWS = new Map(Object.entries({ "": overviewView, why: whyView, rollouts: listView, rollout: rolloutView, group: groupView, prompt: promptView }));
const POLL_MILLISECONDS = 1000;

// Each view is made once, so that it is as it was left when the user comes back to it.
const views = new Map();
const current = { view: null, place: null, isDrawn: false };
let latestRequest = 0;
let shownVersion = null;
const troubles = { view: "", source: "" };

function showTrouble(kind, words) {
  troubles[kind] = words;
  byId("trouble").textContent = Object.values(troubles).filter(Boolean).join(" ");
  byId("trouble").hidden = !byId("trouble").textContent;
}

function leave() {
  if (current.isDrawn) current.place.scroll = scrollY;
  savePlaces();
}

// Back returns to where the page was. Another page of the same view stays where this one is.
function enter(address) {
  const name = VIEWS.has(address.view) ? address.view : "";
  if (!views.has(name)) views.set(name, VIEWS.get(name)());
  const view = views.get(name);
  leave();
  byId("enlarged")?.close();
  Object.assign(current, { place: currentPlace(), isDrawn: false });
  current.place.scroll ??= view === current.view ? scrollY : 0;
  if (view !== current.view) {
    if (view.hash !== location.hash) view.clear(address);
    byId("view").replaceChildren(view.node);
    for (const tab of byId("tabs").children) tab.classList.toggle("here", tab.hash === `#/${name}`);
  }
  current.view = view;
  view.hash = location.hash;
  byId("view").setAttribute("aria-busy", true);
}

async function show() {
  const address = currentAddress();
  if (current.place !== currentPlace()) enter(address);
  const [{ view }, request] = [current, ++latestRequest];
  const data = await view.load(address).catch((error) => error);
  await released;
  if (request !== latestRequest || current.place !== currentPlace()) return;
  const hasFailed = data instanceof Error;
  // What an earlier address showed must not pass for this one's.
  if (!hasFailed) view.draw(data, address);
  else if (!current.isDrawn) view.clear(address);
  showTrouble("view", hasFailed ? data.message : "");
  restoreChoices(view.node);
  if (!current.isDrawn) scrollTo(0, current.place.scroll);
  current.isDrawn = true;
  byId("view").setAttribute("aria-busy", false);
}

function showState(state) {
  const waiting = state.waitingFor.length > 0 && `waiting for ${state.waitingFor.join(" and ")} to appear`;
  const doing = waiting || (state.isBehind ? "still reading\u2026" : "following");
  runNames.splice(0, Infinity, ...state.runs);
  byId("state").textContent = `${plural(state.rollouts, "rollout")}, ${doing}`;
  byId("rewards").textContent = state.rewards.length ? `Scored with ${state.rewards.join(", and ")}` : "";
  showTrouble("source", state.error ? `Nothing new can be read: ${state.error}` : "");
}

async function follow() {
  const state = await ask("state").catch(() => null);
  const version = state && `${state.restarts} ${state.rollouts}`;
  try {
    if (state) showState(state);
    else showTrouble("source", "The viewer does not answer. This page carries on when it is started again.");
    if (state && version !== shownVersion) await show();
  } finally {
    shownVersion = version;
    setTimeout(follow, POLL_MILLISECONDS);
  }
}

addEventListener("hashchange", show);
addEventListener("pagehide", leave);
follow();
