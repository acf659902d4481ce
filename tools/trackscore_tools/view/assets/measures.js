// The figures that are followed over a run, and their lines on a chart.

const MEASURES = [
  { id: "reward", title: "Mean reward", of: (sums) => [sums.total, sums.scored] },
  { id: "cutOff", title: "Cut-off answers", outcome: "cut_off", of: (sums) => [sums.cutOff, sums.scored] },
  { id: "failures", title: "Format failures", outcome: "failed", of: (sums) => [sums.failures, sums.scored] },
  { id: "invalid", title: "Invalid rows", outcome: "invalid_row", of: (sums) => [sums.invalid, sums.scored + sums.invalid] },
  { id: "tied", title: "Tied groups", outcome: "tied", of: (sums) => [sums.tied, sums.couldTie] },
];
const [REWARD] = MEASURES;
// No red, which marks invalid rows.
const LINE_COLOURS = ["#2f7fe0", "#e0821f", "#22a06b", "#8662e0", "#d6459b", "#14a3b8", "#a08c14", "#8a5a3c"];
const RUN_DASHES = [undefined, [7, 4], [12, 3, 3, 3], [3, 3]];
const WITHOUT_REWARD = "#e5382b";

const lineColour = (index) => LINE_COLOURS[index] ?? colourOf(index);
const faded = (colour) => `color-mix(in srgb, ${colour} 45%, transparent)`;

function valueOf(measure, sums) {
  const [part, whole] = measure.of(sums);
  return whole ? part / whole : null;
}

const valueInWords = (measure, sums) => (measure === REWARD ? fixed(valueOf(measure, sums), 3) : share(...measure.of(sums)));

// A stretch is a range of steps or, in a run without steps, of the lines or messages in their order.
const stretchQuery = ({ axis, first, last }) => ({ [axis]: first === last ? first : `${first}-${last}` });

function stretchName({ axis, first, last }) {
  const noun = axis === "step" ? "step" : "record";
  return first === last ? `${noun} ${first}` : `${noun}s ${first}\u2013${last}`;
}

function taskLines(measure, series) {
  const stretchOf = ({ start, width = series.width }) => ({ axis: series.axis, first: start, last: start + width - 1 });
  const nameOf = ({ run, kind }) => (runNames.length > 1 ? `${runLetter(run)}: ${kind}` : kind);
  const why = ({ run, kind }, stretch) => go("why", { run, task: kind, ...stretchQuery(stretch) });
  const listAbandoned = ({ run, kind }, stretch) => go("rollouts", { run, task: kind, history: "abandoned", ...stretchQuery(stretch) });

  function pointOf(sums, open) {
    const counts = measure !== REWARD && ` (${measure.of(sums).map(counted).join(" of ")})`;
    const when = series.axis !== "step" && (sums.time === null ? `from line ${sums.line}` : clock(sums.time));
    const words = [`${stretchName(stretchOf(sums))}: ${valueInWords(measure, sums)}${counts || ""}`, when].filter(Boolean);
    return { x: sums.start, y: valueOf(measure, sums), words, open: () => open(sums, stretchOf(sums)) };
  }

  function linesOf(points, open, looks) {
    const byLine = new Map();
    for (const sums of points) {
      const key = JSON.stringify([sums.run, sums.history, sums.kind]);
      if (!byLine.has(key)) byLine.set(key, { ...looks(sums), points: [] });
      byLine.get(key).points.push(pointOf(sums, open));
    }
    return [...byLine].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, line]) => line);
  }

  // A task has one colour, and a run one dash. Where only the runs differ, they get the colours.
  const isOneTask = runNames.length > 1 && new Set(series.points.map(({ kind }) => kind)).size === 1;
  const colour = ({ run, kind }) => lineColour(isOneTask ? run : series.choices.tasks.indexOf(kind));
  const live = linesOf(series.points, why, (sums) => ({
    label: nameOf(sums),
    colour: colour(sums),
    dash: isOneTask ? undefined : RUN_DASHES[sums.run % RUN_DASHES.length],
    openRange: (first, last) => why(sums, { axis: series.axis, first, last }),
  }));
  const abandoned = linesOf(series.abandoned, listAbandoned, (sums) => ({ label: `${nameOf(sums)}, abandoned`, colour: faded(colour(sums)), dash: [2, 3] }));
  const marks = new Map(series.withoutRewards.map((sums) => [sums.start, {
    x: sums.start, y: 0, open: () => why(sums, stretchOf(sums)),
    words: [`${nameOf(sums)}, ${stretchName(stretchOf(sums))}`, `${counted(sums.invalid)} of ${counted(sums.invalid + sums.scored)} rollouts have no reward`],
  }]));
  const invalid = measure === REWARD && marks.size > 0 && { label: "invalid rows", colour: WITHOUT_REWARD, dots: 9, points: [...marks.values()] };
  return [...abandoned, ...live, invalid].filter(Boolean);
}

function drawMeasure(onto, measure, series, bands = []) {
  const invalid = series.withoutRewards.map(({ start, width }) => ({ from: start, to: start + width - 1, colour: `${WITHOUT_REWARD}26` }));
  onto.update(taskLines(measure, series), {
    xTitle: series.axis === "step" ? "step" : "record",
    yName: (y) => (measure === REWARD ? String(y) : `${Number((y * 100).toFixed(1))}%`),
    bands: [...bands, ...invalid],
  });
}
