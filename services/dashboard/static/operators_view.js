"use strict";

/** A diagnosis's operators beside their roofline, and the vendor's estimate. */
const OperatorsView = (() => {
  const { h, note, section, facts, table, badge, worded } = Dom;
  const { number, sentence, count } = Format;
  const FIRST_ROWS = 10;
  const MOST_BARS = 8;
  const why = (owner, key) => owner.null_reasons[key] ?? owner.null_reasons.time_ms ?? "not measured";
  const shown = (owner, key, words = number) => (owner[key] == null ? Format.missing(why(owner, key)) : words(owner[key]));
  const known = (owner, key, words) => (owner[key] == null ? worded(sentence(`Not known: ${why(owner, key)}`)) : words(owner[key]));
  const ms = (value) => `${number(value)} ms`;
  const millions = (value) => (value === 0 ? "0" : number(value / 1e6));
  const megabytes = (value) => (value === 0 ? "0" : number(value / 2 ** 20));
  const brief = (value) => (value > 0 && value < 0.001 ? "<0.001" : value < 1 ? value.toFixed(3) : number(value));

  function sections(found) {
    const rest = found.slowest.slice(FIRST_ROWS);
    const unlisted = found.operator_count - found.slowest.length;
    return [
      section(["Operators", h("small", "The roofline is a lower bound, from this device's measured compute and bandwidth.")],
        totals(found),
        h("div.charts.pairs", byType(found), roofline(found)),
        found.notes.length > 0 && h("div.note", Dom.list(found.notes))),
      found.slowest.length > 0 && section(found.profiling ? "The slowest operators" : "The graph's largest nodes",
        rows("Operators", found.slowest.slice(0, FIRST_ROWS)),
        rest.length > 0 && h("details", h("summary", `The next ${Format.whole(rest.length)}`), rows("More operators", rest),
          unlisted > 0 && note(`${count(unlisted, "more operator")} count only in the sums by type.`)),
        h("details", h("summary", "Sums by type"), rows("Operators by type", found.types))),
      found.vendor && vendor(found.vendor),
    ];
  }

  function totals(found) {
    const tile = (title, figure, unit, below) => h("div.tile", h("div.muted", title), h("b", figure), ` ${unit}`, h("small", below));
    const { roofs, profiling } = found;
    const widest = roofs?.bandwidths.at(-1);
    return [
      h("div.tiles",
        tile("Measured", number(found.measured_ms), "ms", "submit and wait"),
        tile("Roofline", shown(found, "estimate_ms"), "ms", found.bound && `mostly ${found.bound}`),
        tile("Work", shown(found, "macs", millions), "MMAC", count(found.operator_count, "operator")),
        tile("Moved", shown(found, "moved_bytes", megabytes), "MB", "inputs, weights, outputs"),
        roofs && tile("Compute roof", number(roofs.macs_per_s / 1e9), "GMAC/s", roofs.precision),
        widest && tile("Memory roof", number(widest.bytes_per_s / 1e9), "GB/s", `over ${megabytes(widest.working_set_bytes)} MB`)),
      !roofs && note(worded(sentence(`There are no roofs: ${why(found, "roofs")}`))),
      note(profiling
        ? `From ${count(profiling.calls, "warm call")}, of ${ms(profiling.profiled_ms)} with the profiler and ${ms(profiling.plain_ms)} without. ` +
          `Of the operators' ${ms(profiling.reported_ms)}, ${ms(profiling.removed_ms)} were taken out as the profiler's own.`
        : worded(sentence(`There is no profile: ${why(found, "profiling")}`))),
    ];
  }

  function byType({ types }) {
    const drawn = types.filter((one) => one.time_ms || one.estimate_ms).slice(0, MOST_BARS);
    const title = "Time by type of operator";
    if (drawn.length === 0) return Chart.absent(title, "Not drawn: nothing was timed or estimated.");
    const named = (one) => (one.operator.length > 22 ? `${one.operator.slice(0, 21)}…` : one.operator) + (one.fell_back ? " (CPU)" : "");
    const series = [["time_ms", "measured"], ["estimate_ms", "roofline"]];
    const make = () => ({
      traces: series.map(([key, label], index) => ({
        type: "bar", orientation: "h", y: drawn.map((_, row) => row), x: drawn.map((one) => one[key]),
        marker: { color: Chart.style(index).marker.color, pattern: { shape: index ? "/" : "" } }, hoverinfo: "text",
        hovertext: drawn.map((one) => Chart.hover(`${Format.whole(one.count)} ${one.operator}`, `${label}: ${ms(one[key])}`)),
      })),
      layout: {
        barmode: "group", xaxis: Chart.axis("ms in a call"),
        yaxis: Chart.axis("", {
          autorange: "reversed", showgrid: false, ticksuffix: " ",
          tickvals: drawn.map((_, row) => row), ticktext: drawn.map((one) => Chart.text(named(one))),
        }),
      },
    });
    return Chart.figure("types", title, make,
      Chart.legend(series.map(([key, label]) => drawn.some((one) => one[key]) && label)));
  }

  function roofline({ slowest, roofs }) {
    const title = "Operators under the roof";
    const points = slowest.filter((one) => one.macs && one.moved_bytes && one.time_ms);
    if (!roofs?.bandwidths.length || points.length === 0) {
      return Chart.absent(title, `Not drawn: ${roofs ? "no operator that multiplies was timed" : "there are no roofs"}.`);
    }
    const x = points.map((one) => one.macs / one.moved_bytes);
    const y = points.map((one) => one.macs / one.time_ms / 1e6);
    const ends = [roofs.bandwidths.at(-1), roofs.bandwidths[0]];
    const ridges = ends.map((one) => roofs.macs_per_s / one.bytes_per_s);
    const [low, high] = [Math.min(...x, ...ridges) / 2, Math.max(...x, ...ridges) * 2];
    const roof = (one, at) => Math.min(roofs.macs_per_s, one.bytes_per_s * at) / 1e9;
    const make = () => ({
      traces: [
        {
          mode: "markers", x, y, ...Chart.style(0, 8), opacity: 0.75,
          hovertext: points.map((one, n) => Chart.hover(one.name, `${one.operator}: ${ms(one.time_ms)}, ${number(y[n])} GMAC/s`)),
        },
        ...ends.map((one, index) => {
          const corners = [low, ridges[index], high];
          return { mode: "lines", x: corners, y: corners.map((at) => roof(one, at)), ...Chart.style(index + 1), hoverinfo: "skip" };
        }),
      ],
      layout: {
        xaxis: Chart.logAxis("MACs for each byte", [low, high]),
        yaxis: Chart.logAxis("GMAC/s", [...y, roof(ends[0], low), roofs.macs_per_s / 1e9]),
      },
    });
    return Chart.figure("roofline", title, make, Chart.legend(["an operator", "the roof from memory", "from a cache"]));
  }

  const rows = (label, operators) =>
    table(label, ["Operator", "Time, ms#", "Share of a call", "Roofline, ms#", "Bound by", "MMAC#", "MB#"],
      operators.map((one) => [
        h("div.prose", one.count > 1 && `${Format.whole(one.count)} × `, one.operator,
          one.fell_back && [" ", badge("on the CPU", "warn")], one.name !== one.operator && h("small", one.name)),
        shown(one, "time_ms", brief), shown(one, "share", (share) => Format.share(100 * share)),
        shown(one, "estimate_ms", brief), one.bound ?? "", shown(one, "macs", millions), shown(one, "moved_bytes", megabytes),
      ]));

  function vendor(compared) {
    const cell = (value) => (value == null ? Format.missing("the file does not tell") : number(value));
    return section(["The vendor's estimate", h("small", "Of the accelerator's part alone.")],
      facts([
        ["Estimate", known(compared, "estimate_ms", ms)],
        ["Measured", known(compared, "measured_ms", (value) => `${ms(value)}, by ${compared.measured_by}`)],
        ["Not checked", Dom.list(compared.unchecked)],
      ]),
      h("details", h("summary", "What each file says"),
        table("The vendor's files", ["File", "Tool", "Accelerator, ms#", "CPU, ms#", "Call, ms#"],
          compared.figures.map((one) => [one.file, `${one.tool}, ${one.is_estimate ? "estimated" : "measured"}`,
            ...[one.accelerator_ms, one.cpu_ms, one.call_ms].map(cell)]))));
  }

  return { sections };
})();
