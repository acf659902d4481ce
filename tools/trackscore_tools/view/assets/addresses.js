// All that a view shows follows from the address, so that it survives a reload and Back.

function currentAddress() {
  const [path, query = ""] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const [view, ...parts] = path.split("/");
  return { view, parts, path, query: Object.fromEntries(new URLSearchParams(query)) };
}

function withQuery(path, query = {}) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== "")).toString();
  return text ? `${path}?${text}` : path;
}

const link = (path, query, ...children) => html("a", { href: withQuery(`#/${path}`, query) }, ...children);

function go(path, query) {
  location.hash = withQuery(`#/${path}`, query);
}

async function ask(path, query) {
  const response = await fetch(withQuery(`api/${path}`, query));
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// Controls that put their values into the address. `show` makes them agree with it.
function filterBar(...controls) {
  const bar = html("div", { class: "toolbar" }, ...controls);
  bar.addEventListener("change", ({ target }) => {
    const { path, query } = currentAddress();
    go(path, { ...query, [target.name]: target.value, after: null });
  });
  let shown = null;
  return {
    node: bar,
    show(query, menus) {
      for (const control of bar.querySelectorAll("[name]")) {
        const value = query[control.name] ?? "";
        const options = menus[control.name] && new Map(menus[control.name]);
        if (options && !options.has(value)) options.set(value, value);
        const differs = options && JSON.stringify([...options.keys()]) !== JSON.stringify([...control.options].map((o) => o.value));
        if (differs) control.replaceChildren(...[...options].map(([key, words]) => new Option(words, key)));
        // A run that grows must not undo what the user is typing.
        if (differs || shown?.[control.name] !== query[control.name]) control.value = value;
      }
      shown = query;
    },
  };
}

const menu = (name, label) => html("select", { name, "aria-label": label });
const field = (name, words) => html("input", { name, type: "search", placeholder: words, "aria-label": words });
const taskMenu = (tasks) => [["", "any task"], ...tasks.map((task) => [task, task])];

function table(headings, lines) {
  const head = html("thead", {}, html("tr", {}, ...headings.map((cell) => html("th", {}, cell))));
  const body = html("tbody", {}, ...lines.map((cells) => html("tr", {}, ...cells.map((cell) => html("td", {}, cell)))));
  return html("div", { class: "scroll" }, html("table", {}, head, body));
}

const panel = (id, title, ...children) => html("section", { class: "panel", id }, html("h2", {}, title), ...children);
const share = (count, total) => (total ? `${fixed((100 * count) / total, 1, 100)}%` : "\u2013");
const clock = (time) => new Date(time * 1000).toLocaleString("en-GB", { dateStyle: "short", timeStyle: "medium" });
