"use strict";

/** The files that gave no result, and why. */
const FilesPage = (() => {
  const { h } = Dom;

  async function render(_, summary) {
    const unused = await Data.get("unused");
    const title = "Files not used";
    const rows = unused.slice(0, Controls.rowLimit()).map(({ file, reason }) => [file, reason]);
    return {
      title,
      head: [h("h1", title), h("p.lede", "In ", h("code", summary.folder), ". They change nothing about the other results.")],
      body: rows.length === 0 ? Dom.note("Every file was used.") : [Dom.facts(rows), Controls.more("files", unused.length)],
    };
  }

  return { render };
})();
