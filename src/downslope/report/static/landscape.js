// The cost, its gradient and the descent itself, so that the page can start descents of its own.
// A point is in the data's own units, unless it is called standard (on scaled columns) or
// working (whichever of the two the steps are taken in).
"use strict";

const dot = (a, b) => a.reduce((sum, value, place) => sum + value * b[place], 0);
const times = (matrix, vector) => matrix.map((row) => dot(row, vector));
const transposed = (matrix) => matrix[0].map((_, column) => matrix.map((row) => row[column]));
const sigmoid = (logit) => 1 / (1 + Math.exp(-logit));
const MOST_STEPS = 5000;

function atStandard(point) {
  if (data.kind === "squared") {
    const pull = times(data.hessian, point);
    const cost = data.atZero.cost + dot(data.atZero.gradient, point) + dot(point, pull) / 2;
    return { cost: Math.max(cost, 0), gradient: pull.map((value, at) => value + data.atZero.gradient[at]) };
  }
  const gradient = point.map(() => 0);
  let cost = 0;
  data.rows.forEach((row, place) => {
    const [logit, truth] = [dot(row, point), data.targets[place]];
    const error = (sigmoid(logit) - truth) / data.rows.length;
    cost += Math.max(logit, 0) + Math.log1p(Math.exp(-Math.abs(logit))) - truth * logit;
    for (let at = 0; at < row.length; at++) gradient[at] += error * row[at];
  });
  return { cost: cost / data.rows.length, gradient };
}

function coordinates(scaled) {
  const same = (point) => point;
  const toStandard = (point) => times(data.toStandard, point);
  if (scaled) {
    return { working: toStandard, own: (point) => times(data.toOwn, point), at: atStandard, standard: same };
  }
  const back = data.toStandard && transposed(data.toStandard);
  const at = (point) => {
    const { cost, gradient } = atStandard(toStandard(point));
    return { cost, gradient: times(back, gradient) };
  };
  return { working: same, own: same, at, standard: toStandard };
}

function descend(start, rate, scaled) {
  const space = coordinates(scaled);
  const work = start.length * (data.kind === "squared" ? start.length : data.rows.length);
  const most = Math.min(data.steps ?? Infinity, MOST_STEPS, Math.ceil(4e6 / work));
  const goal = data.optimum && times(data.toStandard, data.optimum);
  const near = 1e-12 * (data.kind === "squared" ? data.guessing : 1);
  const run = { rate, path: [], costs: [], stopped: "steps" };
  for (let point = space.working(start); ;) {
    const { cost, gradient } = space.at(point);
    if (!Number.isFinite(cost)) break;
    run.path.push(space.own(point));
    run.costs.push(cost);
    const off = goal && space.standard(point).map((value, at) => value - goal[at]);
    run.stopped = off && dot(off, times(data.hessian, off)) <= near ? "converged" : "steps";
    if (cost > 1e8 * (run.costs[0] || 1) || run.path.length > most) break;
    if (run.stopped === "converged" && data.steps === null) break;
    point = point.map((value, at) => value - rate * gradient[at]);
  }
  if (goal && run.stopped === "steps" && rate > maxRate(scaled)) run.stopped = "diverged";
  return { ...run, steps: range(run.path.length) };
}

const maxRate = (scaled) => data.maxRate[scaled ? "scaled" : "raw"];

// The cost on a grid over one or two working parameters, around the minimum and the start.
function costGrid(pair, scaled, run) {
  if (data.kind === "function") return { axes: data.axes, costs: data.grid };
  const space = coordinates(scaled);
  const [start, centre] = [run.path[0], data.optimum ?? run.path.at(-1)].map(space.working);
  const units = pair.map((term) => space.standard(centre.map((_, at) => +(at === term))));
  const bend = units.map((a) => units.map((b) => dot(a, times(data.hessian, b))));
  const offsets = pair.map((term) => start[term] - centre[term]);
  // The whole contour through the start is shown, unless that would leave the path a speck.
  const rise = Math.max(dot(offsets, times(bend, offsets)), data.guessing / 2);
  const slant = pair.length > 1 ? Math.max(1 - bend[0][1] ** 2 / (bend[0][0] * bend[1][1]), 1e-3) : 1;
  const size = data.kind === "squared" ? 61 : 41;
  const reaches = offsets.map((offset, side) => {
    const whole = Math.sqrt(rise / (bend[side][side] * slant || 1)) / (data.kind === "squared" ? 1 : 1.5);
    const seen = Math.min(whole, Math.max(1.8 * Math.abs(offset), whole / 4));
    const early = run.stopped === "diverged" ? [] : run.path.slice(0, 10).map(space.working);
    const strays = early.map((point) => Math.abs(point[pair[side]] - centre[pair[side]]));
    return 1.12 * Math.max(Math.abs(offset), seen, ...strays);
  });
  const axes = pair.map((term, side) => {
    const reach = scaled ? Math.max(...reaches) : reaches[side];
    return range(size).map((step) => centre[term] + reach * (2 * step / (size - 1) - 1));
  });
  const cost = (...values) => sliceCost(space, centre, pair, values);
  const costs = pair.length > 1
    ? axes[1].map((up) => axes[0].map((across) => cost(across, up))) : axes[0].map((value) => cost(value));
  return { axes, costs, centre, cost };
}

function sliceCost(space, centre, pair, values) {
  const point = [...centre];
  pair.forEach((term, side) => { point[term] = values[side]; });
  return atStandard(space.standard(point)).cost;
}
