"use strict";

/** The charts of one result. */
const ResultCharts = (() => {
  const { note } = Dom;
  const { number } = Format;
  const QUANTITIES = [
    { title: "Power", unit: "W", of: "W", reason: "power" },
    { title: "Temperature", unit: "°C", of: "C", reason: "max_temperature_c", fromZero: false },
    { title: "Frequency", unit: "MHz", of: "MHz", reason: "cpu_mhz" },
  ];

  function distribution({ from_ms, ratio, calls, latency_ms, undersampled, batch, processes }) {
    const total = calls.reduce((sum, count) => sum + count, 0);
    const make = () => {
      const color = Chart.colour("series-0");
      // Outlines and not bars, whose widths plotly cannot give on a log axis.
      const bars = {
        mode: "lines", fill: "toself", fillcolor: color, line: { color, width: 0.5 }, hoverinfo: "skip",
        x: from_ms.flatMap((from) => [from, from, from * ratio ** 0.9, from * ratio ** 0.9, null]),
        y: calls.flatMap((count) => [0, count, count, 0, null]),
      };
      const tops = {
        mode: "markers", name: "calls", marker: { color, size: 4 }, hoverinfo: "text",
        x: from_ms.map((from) => from * ratio ** 0.45), y: calls,
        hovertext: calls.map((count, index) =>
          `${Format.count(count, "call")} of ${Format.range(from_ms[index], from_ms[index] * ratio)} ms`),
      };
      const middle = Math.sqrt(from_ms[0] * from_ms.at(-1));
      const marks = ["p50", "p99"].map((key) => ({
        x: latency_ms[key], side: latency_ms[key] > middle ? "right" : "left",
        words: `${key.toUpperCase()} ${undersampled.includes(key) ? "~" : ""}${number(latency_ms[key])}`,
      }));
      const layout = {
        xaxis: Chart.logAxis("Latency of one call, ms", [from_ms[0], from_ms.at(-1) * ratio]),
        yaxis: Chart.axis("Calls", { rangemode: "nonnegative" }),
        margin: { l: 56, r: 12, t: 36, b: 44 },
        shapes: marks.map(({ x }) => ({
          type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1,
          line: { color: Chart.colour("ink"), width: 1, dash: "dot" },
        })),
        annotations: marks.map(({ x, words, side }, index) => ({
          x: Math.log10(x), y: 1, yref: "paper", yanchor: "bottom", yshift: 14 * index,
          xanchor: side, showarrow: false, text: words,
        })),
      };
      return { traces: [bars, tops], layout };
    };
    return Chart.figure("distribution", `Latency at batch ${batch}`, make, note(
      `All ${Format.count(total, "call")}`,
      processes > 1 && ` of ${processes} processes, pooled; the figures above are medians over them`,
      `. The slowest took ${number(latency_ms.max)} ms.`));
  }

  function timelines({ channels, windows, batches }) {
    const spans = windows.map(({ name, from_s, to_s }) => ({ from: from_s, to: to_s, label: name }));
    const end = Math.max(...spans.map(({ to }) => to), ...channels.map(({ seconds }) => seconds.at(-1) ?? 0));
    return QUANTITIES.map(({ title, unit, of, reason, fromZero }) => {
      const own = channels.filter((channel) => channel.unit === of && channel.values.length > 0);
      if (own.length === 0) {
        const why = batches.map((run) => run.null_reasons[reason]).find(Boolean);
        return Chart.absent(title, Format.sentence(`Not drawn: ${why ?? "the report has no readings of it"}`));
      }
      const curves = own.map((channel, index) =>
        ({ index, label: channel.name + (channel.scored ? " (scored)" : ""), ...broken(channel) }));
      return TimelineChart.figure({ title, unit, xTitle: "Seconds", end, curves, spans, fromZero });
    });
  }

  /** No line is drawn across a stretch in which the sensor was silent. */
  function broken({ seconds, values }) {
    const steps = seconds.slice(1).map((at, index) => at - seconds[index]);
    const usual = [...steps].sort((a, b) => a - b)[steps.length >> 1];
    const withGaps = (series) =>
      series.flatMap((value, index) => (steps[index] > 5 * usual ? [value, null] : [value]));
    return { x: withGaps(seconds), y: withGaps(values) };
  }

  return { distribution, timelines };
})();
