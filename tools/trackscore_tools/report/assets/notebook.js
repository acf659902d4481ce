// One row's rollouts in the order in which they were given, for notebook.py.

const DATA = JSON.parse(byId("data").textContent);

embeddedPictures.push(...DATA.pictures);
const cards = DATA.rollouts.sort((a, b) => a.index - b.index).map(
  (rollout) => card({ ...rollout, set: null }, { ...DATA.rows[rollout.row], line: null }),
);
byId("rollouts").append(...cards);
if (document.querySelector(".film")) byId("rollouts").before(legend());

addEventListener("message", ({ ports: [notebook] }) => {
  const tellHeight = () => notebook?.postMessage(Math.ceil(document.documentElement.getBoundingClientRect().height) + 1);
  new ResizeObserver(tellHeight).observe(document.documentElement);
  tellHeight();
});
