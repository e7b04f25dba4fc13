"use strict";

/** What all charts share: loading plotly, the theme, and keeping text as text. */
const Chart = (() => {
  const { h } = Dom;
  // Okabe and Ito's colours are in page.css. Shape and dash say the same without them.
  const SHAPES = [
    ["circle", "●"], ["square", "■"], ["diamond", "◆"], ["triangle-up", "▲"],
    ["triangle-down", "▼"], ["cross", "✚"], ["x", "✖"], ["star", "★"],
  ];
  const DASHES = ["solid", "dash", "dot", "dashdot"];
  const CONFIG = { displayModeBar: false, responsive: true, typesetMath: false, showTips: false };
  const drawings = new WeakMap();
  let library;

  const colour = (name) =>
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

  /** plotly reads tags and entities in every label. */
  const text = (words) =>
    words.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const hover = (...lines) =>
    lines.map((line) => text(line.length > 70 ? `${line.slice(0, 69)}…` : line)).join("<br>");

  function style(index, size = 8) {
    const color = colour(`series-${index % SHAPES.length}`);
    return {
      line: { color, width: 2, dash: DASHES[index % DASHES.length] },
      marker: { color, size, symbol: SHAPES[index % SHAPES.length][0] },
      hoverinfo: "text",
    };
  }

  /** In the page and not in the chart, where long names could neither wrap nor be links. */
  const key = (index) =>
    h(`span.key.series-${index % SHAPES.length}`, { "aria-hidden": "true" },
      SHAPES[index % SHAPES.length][1]);
  const legend = (labels) =>
    h("ul.legend", labels.map((label, index) => label && h("li", key(index), label)));

  const axis = (title, more = {}) => ({
    title: { text: text(title), standoff: 8 }, gridcolor: colour("grid"), linecolor: colour("line"),
    zeroline: false, automargin: true, exponentformat: "none", ...more,
  });

  /** Ticks for a log scale that read as plain numbers, however narrow or wide the range. */
  function logTicks(low, high) {
    const decades = Math.log10(high / low);
    if (decades < 0.7) return { tickformat: ",.4~r", nticks: 5 };
    const steps = decades > 2.7 ? [1] : decades > 1.5 ? [1, 3] : [1, 2, 5];
    const tickvals = [];
    for (let power = Math.floor(Math.log10(low)); 10 ** power <= high * 10; power++) {
      tickvals.push(...steps.map((step) => Number(`${step}e${power}`)));
    }
    return { tickvals, tickformat: ",.4~r" };
  }
  const logAxis = (title, values) =>
    axis(title, { type: "log", tickangle: 0, ...logTicks(Math.min(...values), Math.max(...values)) });

  /** `make` gives {traces, layout} once the figure is in the page. */
  function figure(kind, title, make, ...below) {
    const plot = h(`div.plot.${kind}`, { role: "img", "aria-label": `Chart: ${title}` });
    drawings.set(plot, make);
    return h("figure", h("h3", title), plot, h("figcaption", below));
  }

  const absent = (title, why) => h("figure.absent", h("h3", title), Dom.note(why));

  async function drawAll() {
    const plots = [...document.querySelectorAll(".plot")];
    if (plots.length === 0) return;
    // Its five megabytes wait until the tables have been painted.
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    await (library ??= Data.script("static/plotly.min.js").catch((error) => {
      library = null;
      throw error;
    }));
    for (const plot of plots) {
      if (!plot.isConnected) return;
      const { traces, layout } = drawings.get(plot)();
      await Plotly.newPlot(plot, traces, {
        paper_bgcolor: "transparent", plot_bgcolor: "transparent", showlegend: false,
        font: { color: colour("muted"), family: getComputedStyle(plot).fontFamily, size: 12 },
        hoverlabel: { bgcolor: colour("surface"), font: { color: colour("ink") }, align: "left" },
        margin: { l: 56, r: 12, t: 16, b: 44 }, hovermode: "closest",
        // Dragging zooms, except where a finger must be able to scroll past.
        dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
        ...layout,
      }, CONFIG);
      plot.on("plotly_click", ({ points: [{ customdata }] }) => {
        if (customdata) location.hash = Route.to(`result/${customdata}`);
      });
      await new Promise((next) => setTimeout(next)); // Typing is answered between charts.
    }
  }

  /** plotly listens to the window for each chart, and would keep every one that was ever drawn. */
  const release = () =>
    document.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));

  return {
    MOST_SERIES: SHAPES.length,
    colour, text, hover, style, key, legend, axis, logAxis, figure, absent, drawAll, release,
  };
})();
