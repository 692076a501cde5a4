// The working: the current step's arithmetic, and the normal equations, with their numbers.
"use strict";

const SHOWN_TERMS = 6;

function showArithmetic(state) {
  const run = state.runs[state.run];
  const space = coordinates(state.scaled);
  const point = space.working(run.path[state.step]);
  const { gradient } = space.at(point);
  const next = run.steps[state.step + 1] === run.steps[state.step] + 1 && space.working(run.path[state.step + 1]);
  // Where the rate changed from step to step, the step that was taken tells what it was.
  const taken = next && dot(point.map((value, at) => value - next[at]), gradient) / dot(gradient, gradient);
  const batch = state.recorded && data.batch;
  const rate = run.rate ?? (!batch && taken || state.rate);
  const terms = [...new Set([...state.pair, ...range(point.length)])].slice(0, SHOWN_TERMS).sort((a, b) => a - b);
  const bracketed = (value) => value < 0 ? `(${figure(value)})` : figure(value);
  fillTable(byId("arithmetic"), [["", "θ", "", "α", "", "∂J/∂θ", "", "next θ"], ...terms.map((at) => [
    data.terms[at], figure(point[at]), "−", figure(rate, 4), "×", bracketed(gradient[at]), "=",
    figure(point[at] - rate * gradient[at]),
  ])]);
  byId("step-title").textContent = `From step ${figure(run.steps[state.step])}, where J = ${figure(run.costs[state.step], 6)}`;
  byId("arithmetic-note").textContent = "Every parameter moves at once, from the same θ." +
    (state.scaled ? " These θ are for the scaled columns." : "") +
    (batch ? " This is the step on all rows; the step taken used one batch's gradient." : "");
}

function showNormalEquations(state) {
  if (!byId("normal")) return;
  const space = coordinates(state.scaled);
  const zero = data.terms.map(() => 0);
  const units = zero.slice(0, SHOWN_TERMS - 2).map((_, term) => space.standard(zero.map((_, at) => +(at === term))));
  const more = units.length < zero.length;
  // Rounding leaves specks such as 1e-17 where scaled columns have exact zeros.
  const entry = (a, b) => {
    const value = dot(a, times(data.hessian, b));
    return figure(state.scaled && Math.abs(value) < 1e-12 ? 0 : value, 4);
  };
  const matrix = (rows) => {
    const table = Object.assign(document.createElement("table"), { className: "matrix" });
    return fillTable(table, more ? [...rows, rows[0].map(() => "⋮")] : rows, false);
  };
  const column = (values) => matrix(values.slice(0, units.length).map((value) => [figure(value)]));
  byId("normal").replaceChildren(
    matrix(units.map((a) => [...units.map((b) => entry(a, b)), ...(more ? ["⋯"] : [])])),
    column(space.working(data.optimum)), "=", column(space.at(zero).gradient.map((value) => -value)),
  );
}
