"use strict";

/** Charts of several results. Each takes items of {row, label}; a row has its `points`. */
const ComparisonCharts = (() => {
  const { note } = Dom;
  const { number } = Format;
  const SUBSCORES = ["performance", "efficiency", "resource", "stability"];
  const MOST_NAMED = 12;
  const letter = (index) => (index < 0 ? "" : String.fromCharCode(97 + index));
  const links = (items, isDrawn) =>
    Chart.legend(items.map((one) => isDrawn(one) && Route.link(`result/${one.row.id}`, one.label)));

  function radar(items) {
    const title = "Subscores";
    const isScored = ({ row }) => row.values.total != null;
    const scored = items.filter(isScored);
    if (scored.length === 0) {
      const why = items[0]?.row.null_reasons.total ?? "no result here has a score";
      return Chart.absent(title, Format.sentence(`No subscores: ${why}`));
    }
    const axes = SUBSCORES.filter((key) => scored.some(({ row }) => row.values[key] != null));
    const lacking = scored.some(({ row }) => row.values.efficiency == null);
    return Chart.figure("radar", title, () => radarPlot(items, axes), links(items, isScored),
      note("Log scale; further out is better. The dotted ring is the reference, at 100. ",
        lacking && "Efficiency is left out where it was not scored."));
  }

  function radarPlot(items, axes) {
    const angles = axes.map((_, index) => (360 * index) / axes.length);
    const values = items.flatMap(({ row }) => axes.map((key) => row.values[key])).filter(Boolean);
    const [low, high] = [Math.min(100, ...values) / 2, Math.max(100, ...values) * 1.2];
    const circle = Array.from({ length: 73 }, (_, step) => step * 5);
    const ring = {
      type: "scatterpolar", mode: "lines", name: "reference", hoverinfo: "skip",
      theta: circle, r: circle.map(() => 100),
      line: { color: Chart.colour("ink"), width: 1.5, dash: "2px,3px" },
    };
    const round = [...axes, axes[0]];
    // A null breaks the outline. Joining its neighbours would cross the centre, and read as zero.
    const shapes = items.map(({ row, label }, index) => ({
      type: "scatterpolar", mode: "lines+markers", name: Chart.text(label), ...Chart.style(index),
      theta: [...angles, 0], r: round.map((key) => row.values[key]), connectgaps: false,
      hovertext: round.map((key) => Chart.hover(label, `${key} ${number(row.values[key])}`)),
    }));
    const steps = high / low > 30 ? [0.001, 0.01, 0.1, 1, 10, 100, 1000] : [1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8];
    const lines = { gridcolor: Chart.colour("grid"), linecolor: Chart.colour("line") };
    const between = 90 - 180 / axes.length;
    const polar = {
      bgcolor: "transparent",
      angularaxis: {
        ...lines, rotation: 90, direction: "clockwise",
        tickvals: angles, ticktext: axes.map(Format.capital),
      },
      radialaxis: {
        ...lines, type: "log", range: [Math.log10(low), Math.log10(high)], showline: false,
        tickvals: steps.map((step) => 100 * step), tickformat: ",.4~r", ticks: "",
        angle: between, tickangle: between, tickfont: { size: 11 },
      },
    };
    const margin = { l: 72, r: 72, t: 28, b: 28 };
    return { traces: [ring, ...shapes], layout: { polar, margin, dragmode: false } };
  }

  function sweep(items) {
    const title = "Throughput against latency";
    const measured = ({ row }) => row.points.filter((point) => point.values.qps != null);
    const all = items.flatMap(measured);
    if (all.length === 0) return Chart.absent(title, "No batch was measured.");
    const best = (row) => row.operating_point ?? row.values.batch; // The latter follows a filter.
    // With several curves, a number at every point would overprint the others.
    const isNumbered = ({ row }, batch, at, points) =>
      items.length === 1 || batch === best(row) || at === points.length - 1;
    const trace = (item, index) => {
      const points = measured(item);
      const sizes = points.map(({ batch }) => (batch === best(item.row) ? 13 : 7));
      const style = Chart.style(index, sizes);
      return {
        mode: "lines+markers+text", name: Chart.text(item.label), ...style,
        marker: { ...style.marker, opacity: 1, line: { width: 0 } },
        x: points.map(({ values }) => values.p50_ms), y: points.map(({ values }) => values.qps),
        text: points.map(({ batch }, at) => (isNumbered(item, batch, at, points) ? String(batch) : "")),
        textposition: "top center",
        textfont: { size: 10 }, cliponaxis: false, customdata: points.map(() => item.row.id),
        hovertext: points.map(({ batch, values }) => Chart.hover(item.label,
          `batch ${batch}: ${number(values.qps)} items/s`,
          `P50 ${number(values.p50_ms)} ms, P99 ${number(values.p99_ms)} ms`)),
      };
    };
    const make = () => ({
      traces: items.map(trace),
      layout: {
        xaxis: Chart.logAxis("P50 latency, ms", all.map(({ values }) => values.p50_ms)),
        yaxis: amountAxis(all.map(({ values }) => values.qps)),
      },
    });
    return Chart.figure("sweep", title, make, links(items, (item) => measured(item).length > 0),
      note("Each point is a batch size; the large one is the operating point. Up and left is better."));
  }

  /** From zero, so that noise looks small, unless that would flatten the slower boards. */
  const amountAxis = (values, title = "Items per second") =>
    Math.max(...values) > 10 * Math.min(...values)
      ? Chart.logAxis(title, values)
      : Chart.axis(title, { range: [0, 1.15 * Math.max(...values)] });

  /** Those that nothing beats on both watts and throughput, by rising watts. */
  function front(items) {
    const at = ({ row }) => row.values;
    const sorted = [...items].sort((a, b) => at(a).mean_w - at(b).mean_w || at(b).qps - at(a).qps);
    let most = 0;
    return sorted.filter((item) => at(item).qps > most && (most = at(item).qps));
  }

  /** A chart for each scope, since watts at the wall and at the CPU share no axis. */
  function pareto(groups) {
    const title = "Throughput against power";
    const isMetered = ({ row }) => row.values.mean_w != null && row.values.paced_p99_ms == null;
    const metered = groups.flatMap((group) => group.items.filter(isMetered));
    const scopes = [...new Set(metered.map(({ row }) => row.power_scope))];
    if (scopes.length === 0) {
      return Chart.absent(title,
        "No unpaced result here has watts. With a meter (bench run --power-command), " +
        "this shows which devices give the most for their power.");
    }
    // A lone point has nothing to be compared with, unless there is nothing else to show.
    const crowded = scopes.filter((scope) => metered.filter(({ row }) => row.power_scope === scope).length > 1);
    return (crowded.length > 0 ? crowded : scopes).map((scope) => {
      const inScope = (item) => isMetered(item) && item.row.power_scope === scope;
      const sets = groups
        .map((group) => ({ ...group, items: group.items.filter(inScope) }))
        .filter((group) => group.items.length > 0);
      const fronts = sets.flatMap((set) => (set.ranked ? front(set.items) : []));
      // Every point gets a letter if there is room: hovering needs a mouse.
      const all = sets.flatMap((set) => set.items);
      const named = all.length > MOST_NAMED ? fronts.slice(0, MOST_NAMED) : [...new Set([...fronts, ...all])];
      return Chart.figure("pareto", `${title}, scope ${scope}`, () => paretoPlot(sets, named, scope),
        Dom.h("ol.legend.front", named.map(({ row, label }, index) =>
          Dom.h("li", Dom.h("b.key", letter(index)), Route.link(`result/${row.id}`, label)))),
        sets.length > 1 && Chart.legend(sets.map((set) => set.title)),
        note("Filled points on the line are the Pareto front: nothing in their ranking is both " +
          "faster and lower in watts."));
    });
  }

  function paretoPlot(sets, named, scope) {
    const trace = (items, more) => ({
      x: items.map(({ row }) => row.values.mean_w), y: items.map(({ row }) => row.values.qps),
      customdata: items.map(({ row }) => row.id), cliponaxis: false, ...more,
      text: items.map((item) => letter(named.indexOf(item))), textposition: "top left",
      hovertext: items.map(({ row: { values }, label }) => Chart.hover(label,
        `batch ${values.batch}: ${number(values.qps)} items/s at ${number(values.mean_w)} W`)),
    });
    const traces = sets.flatMap((set, index) => {
      const best = set.ranked ? front(set.items) : [];
      const { line, marker, hoverinfo } = Chart.style(index, 10);
      return [
        trace(set.items.filter((item) => !best.includes(item)), {
          mode: set.items.length > MOST_NAMED ? "markers" : "markers+text", name: "others", hoverinfo,
          marker: { ...marker, symbol: `${marker.symbol}-open`, size: set.items.length > 100 ? 5 : marker.size },
        }),
        trace(best, {
          mode: "lines+markers+text", name: "front", hoverinfo, marker, line: { ...line, shape: "hv" },
        }),
      ];
    });
    const xaxis = amountAxis(traces.flatMap(({ x }) => x), `Watts, ${scope}`);
    return { traces, layout: { xaxis, yaxis: amountAxis(traces.flatMap(({ y }) => y)) } };
  }

  return { radar, sweep, pareto };
})();
