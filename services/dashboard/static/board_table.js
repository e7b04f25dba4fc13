"use strict";

/** The table of a leaderboard. */
const BoardTable = (() => {
  const { h, unseen, badge } = Dom;
  const { figure } = Format;
  const small = (...children) => h("small", children);

  /** `parts` are {rows, heading}. A row's `tag` names its ranking where several are mixed. */
  function table(id, label, columns, parts, order) {
    const rows = parts.flatMap((part) => part.rows);
    const varied = new Set(["backend", "precision"]
      .filter((key) => rows.some((row) => row.values[key] !== rows[0].values[key])));
    const head = h("tr",
      h("th.pick", { scope: "col" }, unseen("Compare")),
      h("th.rank", { scope: "col", "aria-sort": order ? null : "ascending" },
        h("button", { id: `sort-${id}`, type: "button", onclick: () => Route.change({ sort: null }) }, "Rank")),
      columns.map((column) => heading(id, column, order)));
    const bodies = parts.map((part) => h("tbody",
      part.heading && h("tr.part", h("th", { scope: "rowgroup", colspan: columns.length + 2 }, part.heading)),
      part.rows.slice(0, Controls.rowLimit()).map((row) => line(row, columns, varied))));
    return [
      Dom.scroller(label, h("table.board", h("thead", head), bodies)),
      Controls.more(id, Math.max(...parts.map((part) => part.rows.length))),
    ];
  }

  function heading(id, column, order) {
    const sorted = order?.key === column.key;
    const onclick = () => {
      const again = Route.current().params.sort === column.key;
      Route.change({ sort: again ? `-${column.key}` : column.key });
    };
    return h(column.better ? "th.number" : "th",
      { scope: "col", "aria-sort": sorted && (order.descending ? "descending" : "ascending") },
      h("button", { id: `sort-${id}-${column.key}`, type: "button", onclick },
        column.title, column.unit && small(column.unit)));
  }

  function line(row, columns, varied) {
    const cell = (column) => {
      const { key } = column;
      const attributes = { "data-key": key, "data-label": Format.heading(column) };
      if (key === "device") return h("th", { ...attributes, scope: "row" }, device(row));
      const value = varied.has(key) ? h("mark", figure(row, key)) : figure(row, key);
      return h(column.better ? "td.number" : "td", attributes, value, BELOW[key]?.(row));
    };
    return h("tr", { "data-id": row.id },
      h("td.pick", row.values.qps != null && h("label", Controls.pick(row.id, Format.label(row)))),
      h("td.rank", rank(row)),
      columns.map(cell));
  }

  const rank = (row) =>
    row.rank == null
      ? Format.missing("not ranked")
      : [h("b", Format.place(row)), small([row.rank !== row.rank_to && "tied", row.tag].filter(Boolean).join(" "))];

  const device = (row) => [
    Route.link(`result/${row.id}`, Format.device(row)),
    h("div.chips",
      row.differences.map((difference) => h("mark", difference)),
      row.cautions.map((caution) => badge(caution, "warn")),
      row.runs.length > 1 && badge(`median of ${Format.count(row.runs.length, "run")}`)),
    row.reasons.length > 0 && h("small.reasons", Format.sentence(row.reasons.join("; "))),
  ];

  function total(row) {
    if (row.percent_of_first != null) return small(`${row.percent_of_first.toFixed(0)}% of first`);
    if (row.total_low === row.total_high) return null;
    const words = small(Format.range(row.total_low, row.total_high));
    if (!row.most) return words;
    // On one scale for a whole ranking, so that the eye sees which spreads overlap.
    const bar = h("span.spread", { "aria-hidden": "true" });
    const stops = { low: row.total_low, mid: row.values.total, high: row.total_high };
    for (const [name, value] of Object.entries(stops)) {
      bar.style.setProperty(`--${name}`, `${(100 * value) / row.most}%`);
    }
    return [bar, words];
  }

  const BELOW = {
    backend: (row) => small(Format.threads(row.threads)),
    total,
    mean_w: (row) => row.power_source && h("small.source", `${row.power_scope}: ${row.power_source}`),
  };

  return { table };
})();
