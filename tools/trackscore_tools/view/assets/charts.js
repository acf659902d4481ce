// A chart of values from 0 to 1 over steps.

const CHART = { width: 460, height: 210, left: 40, right: 14, top: 10, bottom: 24 };
const LINE_COLOURS = ["#2f7fe0", "#e0821f", "#22a06b", "#d6459b", "#8662e0", "#b8a014", "#14a3b8", "#d64545"];

const lineColour = (index) => LINE_COLOURS[index] ?? colourOf(index);

// Each line has a `colour`, and `points` with `x`, `y`, `words` and `href`. A line that is `loose` has only its dots.
function chart(lines, { xName, yName }) {
  const points = lines.flatMap((line) => line.points);
  const xs = [...new Set(points.map((point) => point.x))].sort((a, b) => a - b);
  const [first, last] = [xs[0], xs.at(-1)];
  const highest = points.reduce((most, point) => Math.max(most, point.y), 0);
  const top = [0.04, 0.1, 0.2, 0.4].find((bound) => highest <= bound) ?? 1;
  const across = CHART.width - CHART.left - CHART.right;
  const left = (x) => CHART.left + across * (last > first ? (x - first) / (last - first) : 0.5);
  const up = (y) => CHART.top + (CHART.height - CHART.top - CHART.bottom) * (1 - y / top);

  const grid = [0, top / 2, top].flatMap((y) => [
    svg("line", { x1: CHART.left, x2: CHART.width - CHART.right, y1: up(y), y2: up(y) }),
    svg("text", { x: CHART.left - 6, y: up(y) + 4, "text-anchor": "end" }, yName(y)),
  ]);
  const ends = xs.length > 1 ? [[first, "start"], [last, "end"]] : xs.map((x) => [x, "middle"]);
  const labels = ends.map(([x, anchor]) => svg("text", { x: left(x), y: CHART.height - 6, "text-anchor": anchor }, xName(x)));
  const drawn = lines.map((line) => svg(
    "g", { color: line.colour, class: line.loose ? "loose" : xs.length > 40 ? "dense" : "" },
    !line.loose && svg("polyline", { points: line.points.map((point) => `${left(point.x)},${up(point.y)}`).join(" ") }),
    ...line.points.map((point) => svg(
      "a", { href: point.href }, svg("circle", { cx: left(point.x), cy: up(point.y), r: 3 }, svg("title", {}, point.words)),
    )),
  ));
  return svg("svg", { class: "chart", viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img" }, ...grid, ...labels, ...drawn);
}
