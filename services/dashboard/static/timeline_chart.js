"use strict";

/** One quantity over time, for a result or a soak. */
const TimelineChart = (() => {
  /**
   * `curves` are {label, x, y, index}, with null in y where nothing was read. `spans` are
   * {from, to, label} to shade, and `moments` are {at, label} to mark.
   */
  function figure({ title, unit, xTitle, end, curves, spans = [], moments = [], fromZero = true }) {
    const make = () => ({
      traces: curves.map(({ label, x, y, index }) => ({
        mode: x.length < 40 ? "lines+markers" : "lines", name: Chart.text(label), x, y,
        ...Chart.style(index, 5), connectgaps: false,
        hovertext: y.map((value) => Chart.hover(label, `${Format.number(value)} ${unit}`)),
      })),
      layout: {
        xaxis: Chart.axis(xTitle, { range: [0, end], showgrid: spans.length === 0 }),
        yaxis: Chart.axis(unit, fromZero ? { range: [0, top(curves)] } : {}),
        margin: { l: 64, r: 12, t: 22, b: 44 },
        shapes: [...spans.map(shade), ...moments.map(rule)],
        annotations: captions([
          ...spans.map(({ from, to, label }) => ({ at: (from + to) / 2, label })),
          ...moments,
        ], end),
      },
    });
    const labels = [];
    for (const { label, index } of curves) labels[index] = label;
    return Chart.figure("timeline", title, make, Chart.legend(labels));
  }

  const top = (curves) =>
    1.15 * curves.flatMap(({ y }) => y).reduce((most, value) => Math.max(most, value ?? 0), 0) || 1;
  const FULL_HEIGHT = { yref: "paper", y0: 0, y1: 1 };
  const shade = ({ from, to }) => ({
    ...FULL_HEIGHT, type: "rect", x0: from, x1: to, layer: "below",
    fillcolor: Chart.colour("shade"), line: { width: 0 },
  });
  const rule = ({ at }) => ({
    ...FULL_HEIGHT, type: "line", x0: at, x1: at,
    line: { color: Chart.colour("muted"), width: 1, dash: "dot" },
  });

  /** Those that would overprint their neighbour are left out. */
  function captions(marks, end) {
    const room = end * (innerWidth < 720 ? 0.075 : 0.04);
    let last = -Infinity;
    return marks
      .sort((a, b) => a.at - b.at)
      .filter(({ at }) => at - last >= room && ((last = at), true))
      .map(({ at, label }) => ({
        x: at, y: 1, yref: "paper", yanchor: "bottom", showarrow: false,
        text: Chart.text(label), font: { size: 10 },
      }));
  }

  return { figure };
})();
