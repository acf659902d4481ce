// The styles in which a row can be drawn. Its verifier picks one by name, and gives the data (verifiers/rows.py).
// `whole` fills a rollout's card, and `small` one of many side by side. `shared` is drawn once above those.

const STYLES = {
  // Row: gold, options, pictures. Rollout: extracted.
  question: {
    isText: true,
    whole: (rollout, row) => [question(row, rollout.extracted), reading(rollout, row)],
    small: reading,
    shared: question,
  },
  // Row: spans, duration, moments. Rollout: spans, spansLeftOut.
  timeline: {
    whole: (rollout, row) => [drawTimeline(rollout, row)],
    small: (rollout, row) => drawTimeline(rollout, { ...row, moments: [] }),
  },
  // The data is that of verifiers/tracks/drawing.py.
  filmstrip: {
    whole: (rollout, row) => [filmstrip(rollout, row), ...remarks(rollout, row)],
    small: (rollout, row, number) => frameButton(rollout, row, Math.max(row.frames.findIndex((frame) => frame.number === number), 0)),
  },
};
