"use strict";

/** Which of a leaderboard's rows are shown, and in what order. Ranks are never changed here. */
const BoardRows = (() => {
  const SCORES = ["total", "performance", "efficiency", "resource", "stability"];

  /** Null for no limit, and NaN for one that cannot be read. "1,500" could be 1.5 or 1500. */
  function limit(text = "") {
    const typed = text.trim();
    if (typed === "") return null;
    return /^(\d+\.?\d*|\.\d+|\d+,\d{0,2})$/.test(typed) ? Number(typed.replace(",", ".")) : NaN;
  }

  const outlastsBatch = (row, key) => SCORES.includes(key) || typeof row.values[key] === "string";

  /** The row with its figures at that batch size. Its score stays that of the operating point. */
  function atBatch(row, batch) {
    const point = row.points.find((one) => String(one.batch) === batch && !one.missing);
    if (!point) return null;
    const kept = Object.entries(row.values).filter(([key]) => outlastsBatch(row, key));
    const { marks, power_scope, power_source, no_power } = point;
    return {
      ...row, marks, power_scope, power_source, operating_point: row.values.batch,
      values: { ...Object.fromEntries(kept), ...point.values, batch: point.batch },
      null_reasons: { ...row.null_reasons, mean_w: no_power, joules_per_item: no_power },
    };
  }

  /** Why a row is left out, or null. What was not measured never passes a limit. */
  function objection(row, p99, watts) {
    const { p99_ms, paced_p99_ms, mean_w } = row.values;
    if ((p99 != null || watts != null) && p99_ms == null) return "with no figures";
    if (p99 != null && !((paced_p99_ms ?? p99_ms) < p99)) return `with P99 not under ${p99} ms`;
    if (watts != null && mean_w == null) return "whose power was not measured";
    if (watts != null && !(mean_w < watts)) return `with power not under ${watts} W`;
    return null;
  }

  function filter(groups, params) {
    const limits = [params.p99, params.watts].map(limit);
    const [p99, watts] = limits.map((one) => (Number.isNaN(one) ? null : one));
    const hidden = new Map();
    const keep = (whole) => {
      const { backend, precision } = whole.values;
      const named = (!params.q || Controls.matches(params.q, Format.label(whole, [backend, precision])))
        && (!params.backend || params.backend === backend)
        && (!params.precision || params.precision === precision);
      const row = named && params.batch ? atBatch(whole, params.batch) : whole;
      const why = !named ? "of another device or set-up"
        : !row ? `not measured at batch ${params.batch}` : objection(row, p99, watts);
      if (why) hidden.set(why, (hidden.get(why) ?? 0) + 1);
      return why ? [] : [row];
    };
    return {
      groups: groups.map((group) => ({ ...group, rows: group.rows.flatMap(keep) })),
      hidden,
      unreadable: limits.some(Number.isNaN),
    };
  }

  /** `sort` is a column's key for its best first, or with a minus for the reverse. */
  function order(columns, sort = "") {
    const column = columns.find(({ key }) => key === sort.replace(/^-/, ""));
    if (!column) return null;
    const descending = (column.better === "higher") !== sort.startsWith("-");
    const words = new Intl.Collator("en", { numeric: true });
    function compare(first, second) {
      const [a, b] = [first.values[column.key], second.values[column.key]];
      if (a == null || b == null) return (a == null) - (b == null); // Last, either way.
      return (typeof a === "string" ? words.compare(a, b) : a - b) * (descending ? -1 : 1);
    }
    return { key: column.key, descending, compare };
  }

  return { SCORES, outlastsBatch, atBatch, filter, order };
})();
