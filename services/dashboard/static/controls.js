"use strict";

/** Inputs, each tied to one parameter of the URL. */
const Controls = (() => {
  const { h } = Dom;
  const PAGE_ROWS = 50;
  const value = (name) => Route.current().params[name] ?? "";
  const setter = (name) => (event) => Route.change({ [name]: event.target.value, rows: null });
  const field = (label, input) => h("label.field", h("span", label), input);

  const search = (name, label, placeholder) =>
    field(label, h("input", {
      id: name, type: "search", value: value(name), placeholder, oninput: setter(name),
    }));

  const limit = (name, label) =>
    field(label, h("input.short", {
      id: name, inputmode: "decimal", value: value(name), placeholder: "any", oninput: setter(name),
    }));

  /** `options` are pairs of a value and its words. One from an old link is offered too. */
  function choice(name, label, options) {
    const now = value(name);
    const all = options.some(([one]) => one === now) ? options : [...options, [now, now]];
    return field(label, h("select", { id: name, onchange: setter(name) },
      all.map(([one, words]) => h("option", { value: one, selected: one === now }, words))));
  }

  function batch(rows) {
    const sizes = new Set(rows.flatMap((row) => row.points.map((point) => point.batch)));
    const options = [...sizes].sort((a, b) => a - b).map((size) => [`${size}`, `${size}`]);
    return choice("batch", "At batch", [["", "operating point"], ...options]);
  }

  const power = () =>
    h("label.switch", h("input", {
      id: "power", type: "checkbox", role: "switch", checked: value("power") === "off",
      onchange: (event) => Route.change({ power: event.target.checked ? "off" : null }),
    }), "Rank without power");

  const bar = (...children) => h("div.controls", { role: "search" }, children);

  function pick(id, label) {
    const { picks } = Route.current();
    const checked = picks.includes(id);
    return h("input", {
      id: `pick-${id}`, type: "checkbox", checked, "aria-label": `Compare ${label}`,
      disabled: !checked && picks.length >= Route.MOST_PICKS,
      onchange: (event) => Route.pick(id, event.target.checked),
    });
  }

  /** Thousands of rows would take seconds to lay out, so they come on request. */
  const rowLimit = () => Math.max(PAGE_ROWS, Number(value("rows")) || 0);
  const more = (id, total, noun = "") =>
    total > rowLimit() && h("p.note",
      `The first ${Format.whole(rowLimit())} of ${Format.whole(total)}${noun}. `,
      h("button", {
        id: `more-${id}`, type: "button", onclick: () => Route.change({ rows: rowLimit() * 4 }),
      }, "Show more"));

  /** Whether `text` has every word that was typed. */
  const matches = (typed, text) =>
    (typed ?? "").toLowerCase().split(/\s+/).every((word) => text.toLowerCase().includes(word));

  return { search, limit, choice, batch, power, bar, pick, rowLimit, more, matches };
})();
