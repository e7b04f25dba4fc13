"use strict";

/** Elements. Text only ever becomes a text node, so nothing in a report can be markup. */
const Dom = (() => {
  const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

  /** h("td.number", {title}, children...). Attributes are optional, and on* adds a listener. */
  function h(selector, ...children) {
    const [tag, ...classes] = selector.split(".");
    const node = document.createElement(tag);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
      else if (value === true) node.setAttribute(name, "");
      else if (value !== false && value != null) node.setAttribute(name, value);
    }
    node.classList.add(...classes);
    node.append(...present(children));
    return node;
  }

  const fill = (id, ...children) =>
    document.getElementById(id).replaceChildren(...present(children));

  /** As `fill`, but what has not changed stays, with its focus, its selection and its listeners. */
  const update = (id, ...children) => mend(document.getElementById(id), h("div", children));
  function mend(parent, fresh) {
    const [before, after] = [[...parent.childNodes], [...fresh.childNodes]];
    before.slice(after.length).forEach((node) => node.remove());
    after.forEach((node, index) => {
      const old = before[index];
      if (!old) parent.append(node);
      else if (old.cloneNode().isEqualNode(node.cloneNode())) mend(old, node);
      else old.replaceWith(node);
    });
  }

  const unseen = (text) => h("span.unseen", text);
  const note = (...children) => h("p.note", children);
  const section = (title, ...children) => h("section", h("h2", title), children);
  const list = (items) => items.length > 0 && h("ul", items.map((item) => h("li", item)));

  // Each tone has a sign of its own, so that colour never carries the meaning alone.
  const SIGNS = { good: "✓", bad: "✕", warn: "!" };
  const badge = (text, tone = "plain") =>
    h(`span.badge.${tone}`, SIGNS[tone] && h("b", { "aria-hidden": "true" }, SIGNS[tone]), text);
  const banner = (tone, title, ...children) =>
    h(`div.banner.${tone}`, h("strong", title), children);

  /** Reports put commands between backticks. */
  const worded = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
  const advice = (message, remedy) => [worded(message), " ", h("span.muted", worded(remedy))];

  /** Names and values; a pair with no value is left out. */
  const facts = (pairs) =>
    h("dl.facts", pairs.map(([name, value]) =>
      (value || value === 0) && h("div", h("dt", name), h("dd", value))));

  /** A wide table scrolls by itself, by keyboard too. */
  const scroller = (label, content) =>
    h("div.scroller", { role: "region", tabindex: 0, "aria-label": label }, content);

  /** A heading that ends in # is of numbers. On a phone each row is a card, unless all are `figures`. */
  function table(label, headings, rows, { figures = false } = {}) {
    const kinds = headings.map((heading) => (heading.endsWith("#") ? ".number" : ""));
    const head = headings.map((heading, index) =>
      h(`th${kinds[index]}`, { scope: "col" }, heading.replace(/#$/, "")));
    const body = rows.map((row) => h("tr", row.map((cell, index) =>
      h(`td${kinds[index]}`, { "data-label": head[index].textContent }, cell))));
    return scroller(label, h(figures ? "table" : "table.cards", h("thead", h("tr", head)), h("tbody", body)));
  }

  function command(line) {
    // Word by word, or a line would break inside a flag.
    const code = h("code", line.split(" ").map((word, index) => [index > 0 && " ", h("span", word)]));
    async function copy(event) {
      getSelection().selectAllChildren(code);
      try {
        await navigator.clipboard.writeText(line);
        event.target.textContent = "Copied";
      } catch {
        event.target.textContent = "Selected"; // Plain HTTP across a network has no clipboard.
      }
    }
    return h("div.command", code, h("button", { type: "button", onclick: copy }, "Copy"));
  }

  return { h, fill, update, unseen, note, section, list, badge, banner, worded, advice, facts, scroller, table, command };
})();
