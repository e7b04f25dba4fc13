"use strict";

/** Documents by name: fetched from the server, or loaded as scripts from disk. */
const Data = (() => {
  const onDisk = document.documentElement.dataset.source === "disk";
  const kept = new Map();
  const received = new Map();
  let version;

  globalThis.receive = (name, text) => received.set(name, text);

  const script = (src) =>
    new Promise((onload, onerror) =>
      document.head.append(Dom.h("script", { src, onload, onerror })));

  async function read(name) {
    const absent = { problem: "That is not among these results." };
    if (!/^[\w-]+$/.test(name)) return absent;
    if (onDisk) {
      return script(`data/${name}.js`).then(() => JSON.parse(received.get(name)), () => absent);
    }
    const response = await fetch(`data/${name}.json`);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    return response.json();
  }

  /** Kept until the folder changes. */
  async function get(name) {
    if (kept.has(name)) return kept.get(name);
    const askedAt = version;
    const found = await read(name);
    if (askedAt === version) kept.set(name, found);
    return found;
  }

  /** Whether the folder has changed since the last look. */
  async function look() {
    const summary = await read("summary");
    if (summary.version === version) return false;
    version = summary.version;
    kept.clear();
    kept.set("summary", summary);
    return true;
  }

  return { onDisk, script, read, get, look };
})();
