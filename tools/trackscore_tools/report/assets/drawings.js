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
  // Row: questions, each with its right option, and pictures. The judge's reply says how each was answered.
  caption: {
    isText: true,
    whole: (rollout, row) => [captionQuestions(row)],
    small: () => null,
    shared: captionQuestions,
  },
  // Row: parts, each the data of its own style with a name, weight and needs. Rollout: partDrawings, likewise.
  parts: {
    isText: true,
    whole: (rollout, row) => drawParts(rollout, row, (style, own, part) => style.whole(own, part)),
    small: (rollout, row, number) => html("div", {}, ...drawParts(rollout, row, (style, own, part) => [style.small(own, part, number)])),
    shared: (row) => html("div", {}, ...row.parts.map((part) => STYLES[part.style].shared?.({ ...row, ...part }))),
  },
};

function captionQuestions(row) {
  const item = ([asked, right]) => html("li", {}, `${asked} `, html("code", {}, right));
  return html("div", { class: "text-answer" }, ...row.pictures.map(picture), html("ol", {}, ...row.questions.map(item)));
}

function drawParts(rollout, row, draw) {
  return row.parts.map((part, index) => {
    const terms = [`weight ${part.weight}`, part.needs && `needs ${part.needs}`].filter(Boolean).join(", ");
    const reward = rollout.parts[part.name];
    return html(
      "section", { "data-part": part.name },
      html("p", {}, rewardBadge(reward), " ", html("b", {}, part.name), " ", html("span", { class: "quiet" }, terms)),
      ...draw(STYLES[part.style], { ...rollout, reward, ...rollout.partDrawings[index] }, { ...row, ...part }),
    );
  });
}
