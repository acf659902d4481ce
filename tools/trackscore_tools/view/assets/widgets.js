// The small parts that the views are made of.

// As the viewer last gave them.
const runNames = [];

const runLetter = (run) => String.fromCharCode(65 + run);
const runTitle = (run) => `${runLetter(run)}: ${runNames[run]}`;
const runChip = (run) => runNames.length > 1 && html("span", { class: "chip run" }, runTitle(run));

const panel = (id, title, ...children) => html("section", { class: "panel", id }, html("h2", {}, title), ...children);
const quiet = (...words) => html("p", { class: "quiet" }, ...words);
const share = (count, total) => (total ? `${fixed((100 * count) / total, 1, 100)}%` : "\u2013");
const signed = (number, digits = 2) => `${number < 0 ? "\u2212" : "+"}${Math.abs(number).toFixed(digits)}`;
const clock = (time) => new Date(time * 1000).toLocaleString("en-GB", { dateStyle: "short", timeStyle: "medium" });
const plural = (count, noun) => `${counted(count)} ${noun}${count === 1 ? "" : "s"}`;

function table(headings, lines) {
  const head = html("thead", {}, html("tr", {}, ...headings.map((cell) => html("th", {}, cell))));
  const body = html("tbody", {}, ...lines.map((cells) => html("tr", {}, ...cells.map((cell) => html("td", {}, cell)))));
  return html("div", { class: "scroll" }, html("table", {}, head, body));
}

// Controls that put their values into the address. `show` makes them agree with it.
function filterBar(...controls) {
  const bar = html("div", { class: "toolbar" }, ...controls);
  bar.addEventListener("change", ({ target }) => amend({ [target.name]: target.value }));
  let shown = {};
  return {
    node: bar,
    show(query, menus = {}) {
      for (const control of bar.querySelectorAll("[name]")) {
        const value = query[control.name] ?? "";
        if (control.options) offer(control, menus[control.name], value);
        // A run that grows must not undo what the user is typing.
        const isTyping = control === document.activeElement && shown[control.name] === query[control.name];
        if (control.options || !isTyping) control.value = value;
      }
      shown = query;
    },
  };
}

// A menu with nothing to choose is hidden.
function offer(control, choices, value) {
  const old = [...control.options].map((option) => [option.value, option.text]);
  const options = new Map(choices ?? old);
  if (value && !options.has(value)) options.set(value, value);
  if (JSON.stringify([...options]) !== JSON.stringify(old)) {
    control.replaceChildren(...[...options].map(([key, words]) => html("option", { value: key }, words)));
  }
  control.hidden = options.size < 2;
}

const menu = (name, label) => html("select", { name, "aria-label": label });
const field = (name, words) => html("input", { name, type: "search", placeholder: words, "aria-label": words });
const taskMenu = (tasks) => [["", "any task"], ...tasks.map((task) => [task, task])];

// A node for a reply that takes seconds, which the rest of the page does not wait for.
// It keeps the last reply until the next has come, and rests in between, to leave the processor to the run.
function slowPart(path, draw, ...meanwhile) {
  const node = html("div", {}, ...meanwhile);
  let [wanted, isAsking, drawn] = [null, false, null];
  async function refresh(query, ...more) {
    wanted = [query, ...more];
    if (isAsking) return;
    isAsking = true;
    while (wanted) {
      const [asked, began] = [wanted, performance.now()];
      wanted = null;
      const reply = await ask(path, asked[0]).catch((error) => error);
      const key = JSON.stringify([reply, reply.message, asked]);
      if (key !== drawn) arrange(node, reply instanceof Error ? [quiet(reply.message)] : draw(reply, ...asked));
      drawn = key;
      await new Promise((resume) => setTimeout(resume, performance.now() - began));
    }
    isAsking = false;
  }
  return { node, refresh };
}
