// The explorer's state and controls. It opens on the runs that Python made.
"use strict";

const live = data.kind === "squared" || data.kind === "logistic";
const DECADES = { below: 3, above: 0.4 };  // How far the slider reaches on each side of the limit.
const state = {};
let player = null;

const lastStep = () => state.runs[state.run].steps.length - 1;
const sliderShare = (rate) => (Math.log10(rate / maxRate(state.scaled)) + DECADES.below) / (DECADES.below + DECADES.above);

function reset() {
  const count = data.terms.length;
  const skipIntercept = count > 2 && data.intercept ? 1 : 0;
  Object.assign(state, {
    runs: data.runs, run: data.best, recorded: true, scaled: live && data.scaled,
    pair: range(Math.min(count, 2)).map((side) => side + skipIntercept),
  });
  if (live) state.rate = data.runs[data.best].rate ?? maxRate(state.scaled) / 2;
  state.step = live && data.runs.length === 1 ? Math.min(3, lastStep()) : lastStep();
  return reframe();
}

function reframe() {
  if (data.kind) state.grid = costGrid(state.pair, state.scaled, state.runs[state.run]);
  if (live) showNormalEquations(state);
  return show();
}

function rerun(start = state.runs[state.run].path[0]) {
  Object.assign(state, { runs: [descend(start, state.rate, state.scaled)], run: 0, recorded: false });
  state.step = lastStep();
}

function outcome() {
  if (state.recorded) return "";
  const steps = `${figure(lastStep())} steps`;
  const limit = maxRate(state.scaled);
  const zigzag = state.rate > limit / 2;
  if (!data.optimum) return `Stopped after ${steps}: this cost has no minimum.`;
  return {
    diverged: `Diverging: α is above the limit of ${figure(limit)}, so each step jumps clean over the minimum.`,
    converged: `Converged within ${steps}${zigzag ? ", overshooting from side to side" : ""}.`,
    steps: `Not there after ${steps}: ${state.rate > 0.97 * limit ? "overshooting" : "too slow"}.` +
      (state.scaled ? "" : " Raw columns make a narrow valley; try scaling them."),
  }[state.runs[0].stopped];
}

function show() {
  const run = state.runs[state.run];
  Object.assign(byId("step"), { max: lastStep(), value: state.step });
  byId("step-value").textContent = `step ${figure(run.steps[state.step])} of ${figure(run.steps.at(-1))}`;
  byId("outcome").textContent = outcome();
  byId("outcome").className = run.stopped === "diverged" ? "bad" : "";
  if (byId("run")) Object.assign(byId("run"), { selectedIndex: state.run, disabled: !state.recorded });
  if (live) {
    byId("rate").value = 1000 * sliderShare(state.rate);
    byId("rate-value").value = Number(state.rate.toPrecision(6));
    byId("scaled").checked = state.scaled;
    ["across", "up"].forEach((id, side) => { if (byId(id)) byId(id).selectedIndex = state.pair[side]; });
    showArithmetic(state);
  }
  return drawViews(state);
}

function goTo(step) {
  state.step = Math.min(Math.max(step, 0), lastStep());
  return show();
}

function pause() {
  clearTimeout(player);
  player = null;
  byId("play").textContent = "Play";
}

// Early steps are shown one by one; later ones, which change little, go by ever faster.
function play(step) {
  byId("play").textContent = "Pause";
  player = setTimeout(() => state.step < lastStep() ? play(state.step + Math.ceil((state.step + 1) / 15)) : pause(), 220);
  goTo(step);
}

function on(id, event, action) {
  byId(id)?.addEventListener(event, ({ target }) => { pause(); action(target); });
}

function setRate(rate) {
  if (!(rate > 0)) return;
  state.rate = rate;
  rerun();
  show();
}

function startAt({ points: [clicked] }) {
  const space = coordinates(state.scaled);
  const point = [...state.grid.centre];
  state.pair.forEach((term, side) => { point[term] = side ? clicked.y : clicked.x; });
  pause();
  rerun(space.own(point));
  show();
}

function choosePair(side, term) {
  if (state.pair[1 - side] === term) state.pair[1 - side] = state.pair[side];
  state.pair[side] = term;
  reframe();
}

byId("controls").onsubmit = (event) => event.preventDefault();
byId("play").onclick = () => player ? pause() : play(state.step < lastStep() ? state.step + 1 : 0);
on("back", "click", () => goTo(state.step - 1));
on("forward", "click", () => goTo(state.step < lastStep() ? state.step + 1 : 0));
on("step", "input", (slider) => goTo(slider.valueAsNumber));
on("run", "change", (select) => { state.run = select.selectedIndex; goTo(Infinity); });
on("reset", "click", reset);
on("rate-value", "change", (box) => setRate(box.valueAsNumber));
on("rate", "input", (slider) => {
  const decades = slider.valueAsNumber / 1000 * (DECADES.below + DECADES.above) - DECADES.below;
  setRate(Number((maxRate(state.scaled) * 10 ** decades).toPrecision(3)));
});
on("scaled", "change", (box) => {
  // The same place on the slider: a rate that suits one kind of column is useless for the other.
  state.rate = Number((state.rate * maxRate(box.checked) / maxRate(state.scaled)).toPrecision(3));
  state.scaled = box.checked;
  rerun();
  reframe();
});
on("across", "change", (select) => choosePair(0, select.selectedIndex));
on("up", "change", (select) => choosePair(1, select.selectedIndex));

reset().then(() => {
  if (!live) return;
  byId("limit").style.setProperty("--at", sliderShare(maxRate(state.scaled)));
  byId("limit").hidden = !data.optimum;
  byId("contours").on("plotly_click", startAt);
});
