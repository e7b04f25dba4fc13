"use strict";

/** Figures as words, rounded as in the terminal. */
const Format = (() => {
  const { h, unseen, badge } = Dom;
  const formats = [];

  /** At least three significant digits, and no exponent. */
  function number(value) {
    if (value == null) return "–";
    const wanted = value ? 2 - Math.floor(Math.log10(Math.abs(value))) : 0;
    const decimals = Math.min(20, Math.max(0, wanted));
    formats[decimals] ??= new Intl.NumberFormat("en-US", {
      minimumFractionDigits: decimals,
      maximumFractionDigits: decimals,
      roundingMode: "halfEven",
    });
    return formats[decimals].format(value);
  }

  const whole = (value) => value.toLocaleString("en-US");
  const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
  const threads = (n, streams = 1) =>
    `${streams > 1 ? `${streams} streams of ` : ""}${n} thread${String(n) === "1" ? "" : "s"}`;
  const range = (low, high) => `${number(low)} to ${number(high)}`;
  const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
  /** One that starts with a key or a sensor's name keeps its spelling. */
  const sentence = (text) =>
    (/^[a-z]+[ ,;]/.test(text) ? capital(text) : text).replace(/\.?$/, ".");
  const heading = (column) => (column.unit ? `${column.title}, ${column.unit}` : column.title);
  const date = (text) => text.replace(/^(\d{4}-\d\d-\d\d)T(\d\d:\d\d).*(Z|\+00:00)$/, "$1 $2 UTC");

  const TIME_UNITS = [["d", 86400, 4], ["h", 3600, 2], ["min", 60, 2], ["s", 1, -Infinity]];
  const timeUnit = (seconds) => TIME_UNITS.find(([, size, least]) => seconds >= least * size);
  function span(seconds) {
    const [unit, size] = timeUnit(seconds);
    return `${Number((seconds / size).toFixed(1))} ${unit}`;
  }

  const percent = (value) => `${value.toFixed(value < 10 ? 1 : 0)}%`;
  const share = (value) =>
    h("span.share", h("span", { style: `--part: ${Math.min(100, Math.max(0, value))}%` }), percent(value));

  const missing = (why) => h("span.missing", { title: why }, "–", unseen(` none: ${why}`));

  /** One value of a row, with its mark, or a dash with the reason. */
  function figure(row, key) {
    const value = row.values[key];
    if (value == null) return missing(row.null_reasons?.[key] ?? "not measured");
    if (typeof value === "string" || key === "batch") return String(value);
    return (row.marks[key] ?? "") + number(value);
  }

  const place = (row) => (row.rank === row.rank_to ? `${row.rank}` : `${row.rank}–${row.rank_to}`);
  const device = (row) => row.values.device ?? "unnamed device";
  const label = (row, extras = []) =>
    [device(row), threads(row.threads, row.streams), ...extras, ...row.surprises, ...row.differences].join(" · ");

  const TONES = {
    passed: "good", done: "good", failed: "bad", unverifiable: "bad",
    unofficial: "warn", inconclusive: "warn", unfinished: "warn",
  };
  const tone = (word) => TONES[word] ?? "plain";
  const state = (word) => badge(word, tone(word));

  /** What the marks mean that these rows use. */
  function legend(summary, rows) {
    const used = new Set(rows.flatMap((row) => Object.values(row.marks)));
    const marks = Object.entries(summary.marks)
      .filter(([mark]) => used.has(mark))
      .map(([mark, meaning]) => `${mark} ${meaning}. `);
    const has = (key) => rows.some((row) => row.values[key] != null);
    return [marks, has("prefill_tokens_per_s") && `${summary.prefill} `, has("blocking_max_ms") && `${summary.timer_gap} `];
  }

  return {
    number, whole, count, threads, range, capital, sentence, heading, date, timeUnit, span,
    percent, share, missing, figure, place, device, label, tone, state, legend,
  };
})();
