// What every page shares: its data, its colours and one way to draw.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const [BLUE, RED, GREY, INK] = ["#1f6fb2", "#c8432b", "#8793a1", "#1d2733"];
const COLOURS = [BLUE, "#e08214", "#1b9e77", "#7b5ea7", RED, "#56b4e9", "#8c6d31", "#cc79a7",
  "#6b8e23", "#444c56", "#d4b106", "#17becf"];
const colour = (index) => COLOURS[index % COLOURS.length];
const range = (count) => [...Array(count).keys()];
const extent = (values) => values.reduce(
  ([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

// Plotly reads some HTML and its own %{templates} in labels, so users' text is escaped for both.
function asText(text, most = 44) {
  const letters = [...String(text)];
  const cut = letters.length > most ? letters.slice(0, most - 1).join("") + "…" : String(text);
  return cut.replace(/[&<>%$]/g, (mark) => `&#${mark.charCodeAt(0)};`);
}

function figure(value, digits = 5) {
  const size = Math.abs(value);
  if (!Number.isFinite(value)) return "-";
  const text = size && (size < 1e-4 || size >= 1e10)
    ? value.toExponential(digits - 2)
    : (value + 0).toLocaleString("en", size >= 10 ** digits
      ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
  return text.replace(/^-/, "−");
}

function axis(title, extra = {}) {
  return {
    title: { text: asText(title), standoff: 8 }, automargin: true, gridcolor: "#eef1f5",
    zeroline: false, linecolor: "#c3ccd6", exponentformat: "B", minexponent: 4, ...extra,
  };
}

const line = (x, y, color, style = {}) =>
  ({ x, y, mode: "lines", hoverinfo: "skip", line: { color, width: 2, ...style } });

function dots(x, y, color, marker = {}) {
  const few = x.length < 300;
  return { x, y, mode: "markers", marker: { color, size: few ? 7 : 4.5, opacity: few ? 0.75 : 0.45, ...marker } };
}

async function draw(id, traces, layout) {
  const element = byId(id);
  if (!element) return;
  await Plotly.react(element, traces, {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: INK },
    margin: { l: 10, r: 12, t: 8, b: 10 }, hovermode: "closest", showlegend: false, dragmode: false,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" }, paper_bgcolor: "rgba(0,0,0,0)",
    ...layout,
  }, { displayModeBar: false, responsive: true, scrollZoom: false });
}

function fillTable(table, rows, headed = true) {
  table.replaceChildren();
  rows.forEach((cells, index) => {
    const row = table.insertRow();
    for (const text of cells) {
      row.appendChild(document.createElement(headed && !index ? "th" : "td")).textContent = text;
    }
  });
  return table;
}

// There is no time to redraw for paper, so each plot keeps its shape and is zoomed to its column.
addEventListener("beforeprint", () => {
  for (const plot of document.querySelectorAll(".plot")) {
    const width = plot.querySelector(".main-svg").width.baseVal.value;
    plot.style.setProperty("--width", `${width}px`);
    plot.style.setProperty("--zoom", Math.min((plot.closest(".wide") ? 700 : 342) / width, 1));
  }
});
