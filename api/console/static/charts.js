// Draws each [data-chart] with uPlot. macros.html describes the data.
"use strict";
{
  const TONES = ["accent", "warn", "info", "bad", "good", "muted"];
  const FONT = "11px system-ui, sans-serif";
  const DAY = "{MMM} {D}";
  const TIME_LABELS = [
    [365 * 86400, "{YYYY}"],
    [28 * 86400, "{MMM} {YYYY}"],
    [86400, DAY],
    [60, "{HH}:{mm}", `\n${DAY}`, null, `\n${DAY}`, null, null, null, 1],
    [0.001, "{HH}:{mm}:{ss}"],
  ];
  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
  const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
  const plots = new Map();

  // A canvas cannot read light-dark(), so an element resolves it.
  function colour(figure, name) {
    figure.style.color = `var(--${name === "neutral" ? "muted" : name})`;
    return getComputedStyle(figure).color;
  }

  function seriesOf(figure, { label, kind = "line", tone }, at, unit) {
    const stroke = colour(figure, tone ?? TONES[at % TONES.length]);
    const wash = (opacity) => stroke.replace(")", `, ${opacity})`);
    const look = {
      line: {},
      area: { fill: wash(0.12) },
      step: { paths: uPlot.paths.stepped({ align: 1 }) },
      bars: { paths: uPlot.paths.bars({ size: [0.7, 32] }), fill: wash(0.75), width: 0, points: { show: false } },
      points: { paths: () => null, points: { show: true, size: 6, fill: stroke } },
    }[kind];
    const value = (_, y) => (y == null ? "" : `${exact.format(y)} ${unit}`);
    return { label, stroke, value, width: 1.75, points: { size: 4, fill: stroke, filter: loners }, ...look };
  }

  // A point with no neighbour would otherwise be invisible.
  function loners(plot, series) {
    const values = plot.data[series];
    return values.flatMap((y, at) => (y != null && values[at - 1] == null && values[at + 1] == null ? [at] : []));
  }

  function drawMarks(plot, marks, ink) {
    const { ctx, bbox } = plot;
    const ratio = uPlot.pxRatio;
    ctx.save();
    Object.assign(ctx, { strokeStyle: ink, fillStyle: ink, lineWidth: ratio, textBaseline: "top" });
    ctx.font = FONT.replace("11", 11 * ratio);
    ctx.setLineDash([4 * ratio, 4 * ratio]);
    for (const { x, label = "" } of marks) {
      const left = plot.valToPos(x, "x", true);
      const side = left > bbox.left + bbox.width / 2 ? -1 : 1;
      ctx.beginPath();
      ctx.moveTo(left, bbox.top);
      ctx.lineTo(left, bbox.top + bbox.height);
      ctx.stroke();
      ctx.textAlign = side > 0 ? "left" : "right";
      ctx.fillText(label, left + side * 5 * ratio, bbox.top + 3 * ratio);
    }
    ctx.restore();
  }

  function draw(figure) {
    const { x, series, min, max, height = 190, unit = "", marks = [], time = true } = JSON.parse(figure.dataset.chart);
    const ink = colour(figure, "muted");
    const axis = { stroke: ink, font: FONT, ticks: { show: false }, grid: { stroke: colour(figure, "line"), width: 1 } };
    const instant = (_, at) => (at == null ? "" : `${new Date(at * 1000).toISOString().slice(0, 19).replace("T", " ")} UTC`);
    const options = {
      width: figure.clientWidth,
      height,
      padding: [10, 28, 0, 0],
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      cursor: { y: false, drag: { x: false } },
      scales: {
        x: { time },
        y: { range: (_, low, high) => [min ?? Math.min(0, low), max ?? uPlot.rangeNum(0, high || 1, 0.1, true)[1]] },
      },
      axes: [
        { ...axis, grid: { show: false }, size: 36, space: 80, ...(time && { values: TIME_LABELS }) },
        { ...axis, size: 48, values: (_, ticks) => ticks.map(compact.format) },
      ],
      series: [{ label: " ", ...(time && { value: instant }) }, ...series.map((each, at) => seriesOf(figure, each, at, unit))],
      hooks: { draw: [(plot) => drawMarks(plot, marks, ink)] },
    };
    const values = series.map((each) => each.values.map((y) => (y === null ? null : Number(y))));
    const plot = new uPlot(options, [x, ...values], (self, ready) => {
      figure.prepend(self.root);
      ready();
    });
    plot.root.ariaHidden = true;
    plots.set(figure, plot);
    resizes.observe(figure);
  }

  function erase(figure) {
    resizes.unobserve(figure);
    plots.get(figure).destroy();
    plots.delete(figure);
  }

  function drawNew() {
    for (const figure of plots.keys()) if (!figure.isConnected) erase(figure);
    for (const figure of document.querySelectorAll("[data-chart]")) if (!plots.has(figure)) draw(figure);
  }

  const resizes = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      const plot = plots.get(target);
      if (plot.width !== target.clientWidth) requestAnimationFrame(() => plot.setSize({ width: target.clientWidth, height: plot.height }));
    }
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    [...plots.keys()].forEach(erase);
    drawNew();
  });
  document.addEventListener("refreshed", drawNew);
  addEventListener("DOMContentLoaded", drawNew); // after console.js has noted what the server rendered
}
