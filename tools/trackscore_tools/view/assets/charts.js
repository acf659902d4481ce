// A chart over steps, drawn by uPlot. The pointer always means the point that is nearest to it.

const CHART_FONT = "12px system-ui, sans-serif";
const WHOLE_STEPS = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].flatMap((power) => [1, 2, 5].map((factor) => factor * 10 ** power));
const TOPS = [0.1, 0.2, 0.4, 0.6, 0.8, 1];
const DRAG_PIXELS = 12;

const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

// `update` takes lines and a frame.
// A line has a `label`, a `colour`, perhaps a `dash`, and `points`. With `dots` it has only dots of that size.
// A point has `x`, `y` (null for a gap), the `words` to show on hover, and `open()` for a click.
// A frame has `xTitle`, `yName`, and `bands` to shade. A line's `openRange` is for a drag.
// `hidden` is the set of labels that the legend has switched off, which several charts may share.
function chart({ height, legend = false, hidden = new Set(), onSwitch = () => {} }) {
  const [tip, ring] = [html("div", { class: "tip", hidden: "" }), html("i", { class: "ring", hidden: "" })];
  const node = html("div", { class: "chart" });
  let [plot, lines, frame, looks, pointer] = [null, [], null, null, null];
  node.style.minHeight = `${height}px`;

  function nearest([left, top], among = () => true) {
    let best = null;
    for (const line of lines.filter((line) => !hidden.has(line.label) && among(line))) {
      for (const point of line.points.filter(({ y }) => y !== null)) {
        const at = [plot.valToPos(point.x, "x"), plot.valToPos(point.y, "y")];
        const distance = Math.hypot(at[0] - left, at[1] - top);
        // Of points that coincide, the one that is drawn on top.
        if (!best || distance <= best.distance) best = { line, point, at, distance };
      }
    }
    return best;
  }

  function hover() {
    const found = pointer && nearest(pointer);
    tip.hidden = ring.hidden = !found;
    if (!found) return;
    const [left, top] = found.at;
    arrange(tip, [html("b", {}, found.line.label), ...found.point.words.map((words) => html("div", {}, words))]);
    Object.assign(ring.style, { left: `${left}px`, top: `${top}px`, color: found.line.colour });
    tip.style.left = `${Math.max(Math.min(left - tip.offsetWidth / 2, plot.over.clientWidth - tip.offsetWidth), -40)}px`;
    tip.style.top = `${top > tip.offsetHeight + 14 ? top - tip.offsetHeight - 12 : top + 14}px`;
  }

  function shade({ ctx, bbox, valToPos }) {
    for (const { from, to, colour } of frame.bands ?? []) {
      const [left, right] = [from - 0.5, to + 0.5].map((x) => valToPos(x, "x", true));
      const start = Math.max(left, bbox.left);
      ctx.fillStyle = colour;
      ctx.fillRect(start, bbox.top, Math.max(Math.min(right, bbox.left + bbox.width) - start, 2 * devicePixelRatio), bbox.height);
    }
  }

  function dragged({ select: { left, width } }) {
    if (!width) return;
    const [from, to] = [left, left + width].map((position) => plot.posToVal(position, "x"));
    plot.setSelect({ width: 0, height: 0 }, false);
    nearest([left + width / 2, plot.cursor.top], (line) => line.openRange)?.line.openRange(Math.ceil(from), Math.floor(to));
  }

  function switched(_, index, { show }) {
    if (show === undefined) return;
    hidden[show ? "delete" : "add"](lines[index - 1].label);
    onSwitch();
  }

  function create(data) {
    const axis = { stroke: () => themed("--quiet"), font: CHART_FONT, ticks: { show: false }, grid: { stroke: () => themed("--line"), width: 1 } };
    const markers = {
      fill: (_, index) => (lines[index - 1]?.dots ? lines[index - 1].colour : null),
      dash: (_, index) => (lines[index - 1]?.dash ? "dashed" : "solid"),
    };
    plot?.destroy();
    node.plot = plot = new uPlot({
      width: node.clientWidth || 300, height, padding: [10, 14, 0, 0], legend: { show: legend, live: false, markers },
      cursor: { x: false, y: false, points: { show: false }, drag: { setScale: false, dist: DRAG_PIXELS } },
      scales: {
        x: { time: false, range: ({ data: [xs] }) => [xs[0] - 0.5, xs.at(-1) + 0.5] },
        y: { range: (_, least, most) => [0, TOPS.find((top) => most <= top) ?? 1] },
      },
      axes: [
        { ...axis, size: 26, space: 56, incrs: WHOLE_STEPS, label: frame.xTitle, labelSize: 16, labelFont: CHART_FONT, values: (_, xs) => xs.map(String) },
        { ...axis, size: 44, space: 28, values: (_, ys) => ys.map(frame.yName) },
      ],
      series: [{}, ...lines.map(seriesOf)],
      hooks: { drawClear: [shade], setSelect: [dragged], setSeries: [switched], draw: [hover] },
    }, data, node);
    const where = ({ clientX, clientY }, { left, top } = plot.over.getBoundingClientRect()) => [clientX - left, clientY - top];
    plot.over.append(ring, tip);
    // On the whole drawing, since a point on an edge of the plot is half outside it.
    const listen = (name, handler) => plot.over.parentNode.addEventListener(name, handler);
    listen("mousemove", (event) => hover(pointer = where(event)));
    listen("mouseleave", () => hover(pointer = null));
    listen("click", (event) => nearest(where(event))?.point.open());
  }

  function seriesOf({ label, colour, dash, dots }) {
    // A point between two gaps has no line to show it.
    const alone = ({ data }, index, isSparse) => (isSparse ? null : [...data[index].keys()].filter(
      (at) => (data[index][at - 1] ?? data[index][at + 1] ?? null) === null,
    ));
    return {
      label, stroke: colour, width: 1.75, dash, show: !hidden.has(label), ...(dots && { paths: () => null }),
      points: dots ? { show: true, size: dots, fill: colour } : { size: 5, space: 12, fill: colour, filter: alone },
    };
  }

  new ResizeObserver(() => node.clientWidth && plot?.setSize({ width: node.clientWidth, height })).observe(node);
  return {
    node,
    update(newLines, newFrame) {
      [lines, frame] = [newLines, newFrame];
      const data = uPlot.join(lines.map(({ points }) => [points.map(({ x }) => x), points.map(({ y }) => y)]));
      const newLooks = JSON.stringify([frame.xTitle, lines.map(({ points, ...line }) => [line, hidden.has(line.label)])]);
      if (newLooks === looks) plot.setData(data);
      else create(data);
      looks = newLooks;
    },
  };
}
