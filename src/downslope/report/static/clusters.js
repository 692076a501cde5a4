// The plots of a clustering.
"use strict";

function drawMap() {
  const [x, y] = data.map;
  const hidden = axis("", { showticklabels: false, showgrid: false, showline: false });
  const count = data.middles[0].length;
  const numbers = count > 40 ? [] : range(count).map((cluster) => ({
    x: data.middles[0][cluster], y: data.middles[1][cluster], text: `${cluster}`, showarrow: false,
    bgcolor: "rgba(255,255,255,0.85)", bordercolor: colour(cluster), borderpad: 2,
  }));
  draw("map", [{
    ...dots(x, y, data.labels.map(colour), { opacity: 0.6 }), hovertemplate: "%{text}<extra></extra>",
    text: data.rows.map((row, at) => `${asText(row)}<br>cluster ${data.labels[at]}`),
  }], { xaxis: hidden, yaxis: { ...hidden }, annotations: numbers });
}

function drawProfiles() {
  const every = Math.ceil(data.features.length / 26);
  const ticks = range(data.features.length).filter((at) => at % every === 0);
  const reach = Math.min(extent(data.contrasts.flat().map(Math.abs))[1], 3) || 1;
  draw("profile", [{
    type: "heatmap", z: data.contrasts, zmin: -reach, zmax: reach,
    colorscale: [[0, BLUE], [0.5, "#fff"], [1, RED]], colorbar: { thickness: 10, outlinewidth: 0 },
    text: data.contrasts.map(() => data.features.map((name) => asText(name))),
    hovertemplate: "cluster %{y}, %{text}: %{z}<extra></extra>",
  }], {
    xaxis: axis("", { tickvals: ticks, ticktext: ticks.map((at) => asText(data.features[at], 16)), tickangle: -50 }),
    yaxis: axis("cluster", { autorange: "reversed", dtick: Math.ceil(data.contrasts.length / 12) }),
  });
}

function drawEvidence(id, key, title, bar) {
  const x = data.evidence.map((tried) => `${tried.k}`);
  const color = data.evidence.map((tried) => tried.chosen ? RED : tried.clear ? BLUE : "#c3ccd6");
  draw(id, [
    { type: "bar", x, y: data.evidence.map((tried) => tried[key]), marker: { color }, hoverinfo: "x+y" },
  ], {
    xaxis: axis("k", { type: "category" }), yaxis: axis(title),
    shapes: bar ? [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: bar, y1: bar, line: { dash: "dash", color: INK, width: 1 } }] : [],
  });
}

if (data.map) {
  drawMap();
  drawProfiles();
}
if (data.evidence) {
  drawEvidence("valleys", "valley", "depth, in standard errors", data.clearValley);
  drawEvidence("stability", "stability", "agreement between halves");
}
