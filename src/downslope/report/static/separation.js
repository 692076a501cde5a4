// Spectrograms that follow their players, or for sensors the signals themselves.
"use strict";

const NIGHT = [[0, "#0b0724"], [0.3, "#3b1a6b"], [0.55, "#a5327e"], [0.8, "#f7874f"], [1, "#fdf3b5"]];

async function drawTrack(levels, place) {
  const [start, seconds] = [data.start / data.rate, data.rows / data.rate];
  const [dx, dy] = [seconds / levels[0].length, data.top / 1000 / levels.length];
  const plot = byId(`track${place}`);
  await draw(plot.id, [{
    type: "heatmap", z: levels, x0: start + dx / 2, dx, y0: dy / 2, dy, zmin: 0, zmax: 60,
    colorscale: NIGHT, showscale: false, zsmooth: "fast", hoverinfo: "skip",
  }], { xaxis: axis("seconds", { showgrid: false }), yaxis: axis("kHz", { showgrid: false }) });
  const player = plot.parentElement.querySelector("audio");
  player.addEventListener("play", () => {
    for (const other of document.querySelectorAll("audio")) if (other !== player) other.pause();
  });
  player.addEventListener("timeupdate", () => {
    const x = start + player.currentTime;
    Plotly.relayout(plot, { shapes: [{ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: "#fff", width: 1.5 } }] });
  });
}

function drawSignals(id, signals, names, colourOf) {
  const x = range(data.rows).map((row) => data.rate ? row / data.rate : row + 1);
  byId(id).style.height = `${Math.max(data.before.length * 60, 240) + 60}px`;
  draw(id, signals.map((signal, at) => line(
    x, signal.map((value) => value === null ? null : 0.9 * value - at), colourOf(at), { width: 1 })), {
    xaxis: axis(data.rate ? "seconds" : "row"),
    yaxis: axis("", { tickvals: signals.map((_, at) => -at), ticktext: names.map((name) => asText(name, 16)), showgrid: false }),
  });
}

if (data.spectrograms) {
  data.spectrograms.forEach(drawTrack);
} else {
  drawSignals("before", data.before, data.channels, () => GREY);
  drawSignals("after", data.after, data.names, colour);
}
