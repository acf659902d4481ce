// Draws one temporal rollout: the true and the predicted spans on one time line.

const inSeconds = (time) => `${Number(time.toFixed(2))} s`;

function drawTimeline(rollout, row) {
  const known = Math.max(row.duration ?? 0, ...row.spans.map((span) => span[1]));
  const predicted = Math.max(0, ...rollout.spans.map((span) => span[1]));
  // A wild prediction runs off the end, and does not squeeze the truth into a corner.
  const length = (known ? Math.max(known, Math.min(predicted, known * (row.duration ? 1.25 : 3))) : predicted) || 1;
  const share = (time) => Math.min(Math.max(time / length, 0), 1) * 100;

  function bar(kind, [start, end]) {
    const node = html("i", { class: `span ${kind}`, title: `${inSeconds(start)} to ${inSeconds(end)}` });
    node.style.left = `${share(start)}%`;
    node.style.width = `${share(end) - share(start)}%`;
    return node;
  }

  function lane(name, kind, spans, leftOut = 0) {
    const past = row.duration !== null && length > row.duration && bar("past-end", [row.duration, length]);
    const words = spans.map(([start, end]) => `${inSeconds(start)} to ${inSeconds(end)}`).join(", ") || "none";
    return [
      html("b", {}, name), html("div", { class: "lane" }, past, ...spans.map((span) => bar(kind, span))),
      html("span", { class: "quiet", title: words }, words, leftOut > 0 && ` and ${leftOut} more`),
    ];
  }

  const moments = row.moments.map(({ picture: link, seconds }) => html(
    "figure", {}, picture(link),
    seconds !== null && html("figcaption", {}, html("small", {}, inSeconds(seconds))),
  ));
  const ticks = [0, 1, 2, 3, 4].map((quarter) => html("small", {}, inSeconds((length * quarter) / 4)));
  return html(
    "div", { class: "timeline" },
    moments.length > 0 && html("div", { class: "moments" }, ...moments),
    ...lane("true", "true", row.spans), ...lane("predicted", "predicted", rollout.spans, rollout.spansLeftOut),
    html("div", { class: "ticks" }, ...ticks),
  );
}
