// Lays out a report's findings. Names and labels only ever become text nodes or canvas text.
"use strict";

const { model, notes, findings } = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const BLUE = "#2563a8";
const ORANGE = "#d9822b";
const MOST_BARS = 20;
const MOST_DISTRIBUTIONS = 60;

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  if (className) element.className = className;
  return element;
}

function show(value) {
  if (typeof value !== "number") return value ?? "";
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(4)));
}

const clip = (text) => (text.length > 18 ? text.slice(0, 17) + "…" : text);

function section(title, explanation) {
  add(main, "h2", title);
  if (explanation) add(main, "p", explanation);
}

function table(header, rows) {
  const element = add(add(main, "div", "", "scroll"), "table");
  const align = header.map((_, i) => (rows.some((row) => typeof row[i] === "number") ? "number" : ""));
  for (const [index, cells] of [header, ...rows].entries()) {
    const line = add(element, "tr");
    cells.forEach((cell, i) => add(line, index ? "td" : "th", show(cell), align[i]));
  }
  return element;
}

function records(list) {
  const keys = [...new Set(list.flatMap(Object.keys))];
  if (list.length) table(keys, list.map((record) => keys.map((key) => record[key])));
}

function grid(leastWidth) {
  const element = add(main, "div", "", "charts");
  element.style.setProperty("--least", `min(${leastWidth}px, 100%)`);
  return element;
}

function plot(parent, title, height, type, data, options) {
  const cell = add(parent, "div");
  add(cell, "h3", title);
  const frame = add(cell, "div", "", "plot");
  frame.style.height = height + "px";
  const canvas = add(frame, "canvas");
  canvas.setAttribute("aria-label", title);
  const legend = { display: data.datasets.every((set) => set.label) };
  new Chart(canvas, { type, data, options: { plugins: { legend }, ...options } });
}

function series(pairs, colour, more) {
  const data = pairs.map(([x, y]) => ({ x, y }));
  const colours = { borderColor: colour, backgroundColor: colour };
  return { data, ...colours, showLine: true, borderWidth: 2, pointRadius: 0, ...more };
}

const guide = (from, to) => series([from, to], "#9aa5b1", { borderDash: [4, 4], borderWidth: 1 });

function lines(parent, title, across, up, datasets, range) {
  const axis = (text) => ({ title: { display: true, text }, ...range });
  plot(parent, title, 300, "scatter", { datasets }, { scales: { x: axis(across), y: axis(up) } });
}

function bars(parent, title, height, labels, data, indexAxis) {
  const datasets = [{ data, backgroundColor: BLUE }];
  const ticks = indexAxis === "y" ? { autoSkip: false } : { maxTicksLimit: 6 };
  const scales = { [indexAxis]: { ticks, grid: { display: false } } };
  plot(parent, title, height, "bar", { labels: labels.map(clip), datasets }, { indexAxis, scales });
}

function quality(test) {
  const rows = findings.refitted
    ? "that were held out while the recipe was fitted on the rest"
    : "as given. The figures are fair only if the model was not trained on them";
  section("Quality", `On ${test.rows} rows ${rows}.`);
  if ("positive_label" in test) add(main, "p", `The positive label is ${test.positive_label}.`);
  table(
    ["metric", "value", "95% from", "to"],
    Object.entries(test.metrics).map(([name, value]) => [name, value, ...(test.intervals[name] ?? ["", ""])]),
  );
}

function confusion({ classes, confusion: matrix }) {
  section("Confusion matrix", "Each row is a true label, and each column a predicted one.");
  if (matrix) {
    const labels = classes.map((own) => own.label);
    const element = table(["", ...labels], matrix.map((row, i) => [labels[i], ...row]));
    matrix.forEach((row, i) =>
      row.forEach((weight, j) => {
        const strength = (0.55 * weight) / (classes[i].support || 1);
        const colour = i === j ? "37, 99, 168" : "217, 130, 43";
        element.rows[i + 1].cells[j + 1].style.background = `rgba(${colour}, ${strength})`;
      }),
    );
  } else {
    add(main, "p", "There are too many labels to show it.");
  }
  records(classes);
}

function curves({ classes, curves: { roc, precision_recall: precision, calibration, residuals } }) {
  if (residuals) {
    section("Residuals", "A pattern here is something that the model has missed.");
    const predictions = residuals.map(([prediction]) => prediction);
    lines(grid(500), "Residuals", "prediction", "target less prediction", [
      series(residuals, BLUE + "80", { showLine: false, pointRadius: 2, borderWidth: 0 }),
      guide([Math.min(...predictions), 0], [Math.max(...predictions), 0]),
    ]);
  }
  if (!roc) return;
  section("Curves", classes.length > 2 ? "Each label against the rest, taken together." : "");
  const charts = grid(300);
  const unit = { min: 0, max: 1 };
  const diagonal = () => guide([0, 0], [1, 1]);
  lines(charts, "ROC", "false-positive rate", "recall", [series(roc, BLUE), diagonal()], unit);
  lines(charts, "Precision and recall", "recall", "precision", [series(precision, BLUE)], unit);
  const bins = series(calibration, BLUE, { pointRadius: 3 });
  lines(charts, "Calibration", "predicted probability", "observed share", [bins, diagonal()], unit);
}

function learning(curve, importance) {
  section("What the model needs");
  const charts = grid(420);
  if (curve) {
    const side = (key, label, colour) =>
      series(curve.map((point) => [point.rows, point[key]]), colour, { label, pointRadius: 3 });
    lines(charts, "Learning curve", "training rows", findings.metric, [
      side("training", "training rows", ORANGE),
      side("held_out", "held-out rows", BLUE),
    ]);
  }
  const top = importance.slice(0, MOST_BARS);
  const title = `Importance: how much worse ${findings.metric} gets with a column shuffled`;
  const height = Math.max(300, 18 * top.length);
  bars(charts, title, height, top.map((own) => own.column), top.map((own) => own.importance), "y");
}

function profile({ rows, column_count: count, flags, columns, distributions, correlations }) {
  section("Profile", `${rows} rows and ${count} columns.`);
  records(flags);
  records(columns);
  const charts = grid(240);
  for (const { name, edges, values, counts } of distributions.slice(0, MOST_DISTRIBUTIONS)) {
    const labels = values?.map(show) ?? counts.map((_, i) => show(edges[i]));
    bars(charts, name, 170, labels, counts, values ? "y" : "x");
  }
  if (correlations.length) section("Strongest correlations");
  records(correlations.slice(0, 10));
}

document.title = `${model || findings.target}: learnd report`;
add(main, "h1", model ? `${model}: predicting ${findings.target}` : `Predicting ${findings.target}`);
add(main, "p", findings.recipe ? `A ${findings.task} by ${findings.recipe}` : `A ${findings.task}`);
for (const note of notes) add(main, "p", note);
quality(findings.test);
if (findings.test.classes) confusion(findings.test);
curves(findings.test);
learning(findings.learning_curve, findings.test.importance);
if (findings.leaderboard?.length) {
  section("Leaderboard", "Scores on the folds that were used for comparing.");
  records(findings.leaderboard);
}
profile(findings.profile);
