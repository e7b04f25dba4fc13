"use strict";

/** How far the boards of a fleet's pools differ on the same work. */
const PoolsPage = (() => {
  const { h, note, section, table, badge, banner } = Dom;
  const percent = (value) => `${Math.abs(value).toFixed(1)}%`;
  const signed = (value) => (Math.abs(value) < 0.05 ? "" : value > 0 ? "+" : "−") + percent(value);
  const figure = (one, key, write) =>
    one[key] == null ? Format.missing(one.null_reasons[key]) : write(one[key]);

  async function render() {
    const found = await Data.get("pools");
    if (found.problem) return found;
    const title = "Pools";
    const ids = new Map(found.results);
    const lede = "Boards that should be identical, on the same work. P50 is the median of a board's processes.";
    return {
      title,
      head: [h("h1", title), h("p.lede", lede)],
      body: found.pools.length === 0
        ? note(Dom.worded("These results have no pools. `bench fleet` makes them."))
        : found.pools.map((one) => pool(one, found.spreads.filter(({ pool }) => pool === one.name), ids)),
    };
  }

  function pool({ name, boards }, spreads, ids) {
    const heading = [name, h("small", Format.count(boards, "board"))];
    if (spreads.length === 0) {
      return section(heading, note(Dom.worded(
        "No two of its boards have done the same work. Name the pool under a work's `boards`.")));
    }
    const odd = new Set(spreads.flatMap((one) => one.boards.filter((board) => board.out_of_line).map(({ board }) => board)));
    return section(heading,
      odd.size > 0 && banner("warn", "Out of line: ", [...odd].join(", ")),
      spreads.map((one) => work(one, ids)));
  }

  function work(one, ids) {
    const slowestFirst = [...one.boards].sort((a, b) => (b.p50_ms ?? Number.MAX_VALUE) - (a.p50_ms ?? Number.MAX_VALUE));
    const rows = slowestFirst.map((board) => [
      Route.link(`result/${ids.get(board.reports[0])}`, board.board),
      figure(board, "p50_ms", Format.number),
      figure(board, "off_percent", signed),
      String(board.processes),
      [verdict(board), remarks(board)],
    ]);
    const about = [
      one.spread_percent == null ? Format.capital(one.null_reasons.spread_percent)
        : `Spread ${percent(one.spread_percent)} around ${Format.number(one.median_p50_ms)} ms at batch ${one.batch}`,
      one.limit_percent == null ? one.null_reasons.limit_percent : `out of line beyond ${percent(one.limit_percent)}`,
    ];
    return [
      h("h3", one.title, " ", h("code", one.work)),
      note(`${about.join("; ")}.`),
      table(one.title, ["Board", "P50, ms#", "From the median#", "Processes#", "Standing"], rows),
    ];
  }

  function remarks({ notes, unlike }) {
    const all = unlike.length > 0 ? [...notes, `unlike its pool, it ran with ${unlike.join(", ")}`] : notes;
    return all.length > 0 && ` (${all.join("; ")})`;
  }

  function verdict(board) {
    if (board.out_of_line == null) return Format.missing(board.null_reasons.out_of_line);
    return board.out_of_line ? badge("out of line", "warn") : "in line";
  }

  return { render };
})();
