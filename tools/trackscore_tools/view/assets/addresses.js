// All that a view shows follows from the address, so that it survives a reload and Back.

function currentAddress() {
  const [path, query = ""] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const [view, ...parts] = path.split("/");
  return { view, parts, path, query: Object.fromEntries(new URLSearchParams(query)) };
}

// The first run goes without saying.
function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([name, value]) => (value ?? "") !== "" && !(name === "run" && value === 0));
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

const link = (path, query, ...children) => html("a", { href: withQuery(`#/${path}`, query) }, ...children);

function go(path, query) {
  location.hash = withQuery(`#/${path}`, query);
}

const FIRST_PAGE = { from: null, after: null, before: null };

// The same view with some of its query changed, from its first page.
function amend(changes) {
  const { path, query } = currentAddress();
  go(path, { ...query, ...FIRST_PAGE, ...changes });
}

// The click may be what ends the typing of a filter, which the address has by then and the link has not.
function amendingLink(changes, ...children) {
  const { path, query } = currentAddress();
  const node = link(path, { ...query, ...FIRST_PAGE, ...changes }, ...children);
  node.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    amend(changes);
  });
  return node;
}

async function ask(path, query) {
  const response = await fetch(withQuery(`api/${path}`, query));
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
