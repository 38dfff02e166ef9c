// Steps through a chart's points by keyboard. Each step is marked on the plot, and said in an <output>.
"use strict";
for (const frame of document.querySelectorAll("[data-stepping]")) {
  const { x, series, max, steps } = JSON.parse(frame.querySelector("[data-chart]").dataset.chart);
  const marker = Object.assign(document.createElement("div"), { className: "step" });
  const last = steps.length - 1;
  let at = null;

  frame.addEventListener("keydown", (event) => {
    const to = { ArrowLeft: (at ?? last + 1) - 1, ArrowRight: (at ?? -1) + 1, Home: 0, End: last }[event.key];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    at = Math.min(Math.max(to, 0), last);
    const { index, text } = steps[at];
    marker.style.left = `${(100 * (x[index] - x[0])) / (x.at(-1) - x[0]) || 0}%`;
    marker.style.bottom = `${(100 * series[0].values[index]) / max}%`;
    frame.querySelector(".u-over").append(marker);
    frame.querySelector("output").textContent = text;
  });
}
