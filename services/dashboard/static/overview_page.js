"use strict";

/** The front page: every device against every model, the soaks and the diagnoses. */
const OverviewPage = (() => {
  const { h, note, section } = Dom;
  const { count, figure } = Format;
  const MOST_ACROSS = 4; // Columns that a laptop shows without scrolling.

  async function render({ mode, params }, summary) {
    const { models, soaks, diagnoses } = summary;
    if (models.length + soaks.length + diagnoses.length === 0) return empty(summary);
    const { devices } = await Data.get(`overview-${mode}`);
    const results = models.reduce((sum, model) => sum + model.results, 0);
    const shown = devices.filter(([name]) => Controls.matches(params.q, name));
    const speed = ([, cells]) => {
      const values = cells[params.sort]?.values;
      return (values?.paced_p99_ms == null && values?.qps) || 0;
    };
    if (params.sort) shown.sort((a, b) => speed(b) - speed(a));
    const sorts = models.map(({ id, title }) => [id, `QPS of ${title}`]);
    return {
      title: "Overview",
      head: [
        h("h1", "Devices and models"),
        models.length > 0 && h("p.lede",
          `${count(results, "result")} of ${count(models.length, "model")} on ${count(devices.length, "device")}. `,
          "Open a model for its leaderboard and charts."),
      ],
      controls: Controls.bar(
        Controls.search("q", "Device", "Filter"),
        Controls.choice("sort", "Sort by", [["", "Name"], ...sorts]),
        Controls.power()),
      body: [
        models.length > 0 && matrix(shown, summary, models.length > Math.max(MOST_ACROSS, devices.length)),
        soakList(soaks.filter((soak) => Controls.matches(params.q, soak.device))),
        DiagnosisPage.list(diagnoses.filter((one) => Controls.matches(params.q, one.device))),
      ],
    };
  }

  const empty = (summary) => ({
    title: "No results yet",
    body: h("div.empty",
      h("h1", summary.unread ? "Reading the reports" : "No results yet"),
      !summary.unread && [
        h("p", "There is no usable report in ", h("code", summary.folder), ". Measure this machine:"),
        Dom.command(summary.first_run),
        note("That saves a report in ", h("code", "results/"), ". Put it, and those of other boards, in this folder",
          Data.onDisk ? ", and export again." : "; they appear here by themselves."),
      ],
      summary.unused > 0 && h("p", Route.link("files", `Why ${count(summary.unused, "file")} could not be used`))),
  });

  /** `modelsDown` turns it, for a few devices that ran many models. */
  function matrix(devices, summary, modelsDown) {
    if (devices.length === 0) return note("No device has that in its name.");
    const page = devices.slice(0, Controls.rowLimit());
    const models = summary.models.slice(0, Controls.rowLimit());
    const ofModels = models.map((model) => ({
      model, name: () => Route.link(`model/${model.id}`, model.title), below: count(model.results, "result"),
    }));
    const ofDevices = page.map(([device, cells]) => ({ device, cells, name: () => device || "unnamed device" }));
    const [down, across] = modelsDown ? [ofModels, ofDevices] : [ofDevices, ofModels];
    const heading = (scope, { name, below }) => h("th", { scope }, name(), below && h("small", below));
    const meeting = ({ model, device, cells, name }) => cells[model.id]
      ? h("td", h("div.narrow-only", name()), cell(cells[model.id], model, device))
      : h("td.void", Format.missing("not run"));
    const line = (row) => h("tr", heading("row", row), across.map((column) => meeting({ ...row, ...column })));
    return h("section",
      Dom.scroller("Devices against models", h("table.matrix",
        h("thead", h("tr", h("th", { scope: "col" }, modelsDown ? "Model" : "Device"), across.map((one) => heading("col", one)))),
        h("tbody", down.map(line)))),
      Controls.more("devices", devices.length),
      Controls.more("model-columns", summary.models.length, " models"),
      note("Each cell is a device's best set-up in the largest ranking that it is in, on its median run. " +
        "Scores and places compare only where the terms beneath them are the same. ",
      Format.legend(summary, page.flatMap(([, cells]) => Object.values(cells)))));
  }

  function cell(one, model, name) {
    const { values } = one;
    const paced = values.paced_p99_ms != null;
    const lead = values.qps == null ? "See why"
      : paced ? [h("b", figure(one, "paced_p99_ms")), " ms P99"] : [h("b", figure(one, "qps")), " items/s"];
    const place = one.among === 1 ? "alone in its ranking"
      : `${one.rank === one.rank_to ? "rank" : "tied"} ${Format.place(one)} of ${Format.whole(one.among)}`;
    return [
      h("div.lead", Route.link(`result/${one.id}`, lead),
        values.qps != null && h("label", Controls.pick(one.id, `${name} on ${model.title}`))),
      values.qps != null && h("div", [
        values.total != null && `score ${figure(one, "total")}`,
        !paced && `P99 ${figure(one, "p99_ms")} ms`, `batch ${values.batch}`,
      ].filter(Boolean).join(" · ")),
      values.prefill_tokens_per_s != null && h("div", `${figure(one, "prefill_tokens_per_s")} tokens/s of prefill`),
      h("div.muted.runs-on", values.backend, one.surprises.map((words) => [" ", Dom.badge(words, "warn")])),
      one.rank == null ? Format.state(one.standing) : Dom.badge(place, one.rank === 1 && one.among > 1 ? "first" : "plain"),
      one.others > 0 && h("a.others", { href: Route.to(`model/${model.id}`, { q: name }) }, `${one.others} more`),
      h("small.basis", { title: one.basis }, one.basis),
    ];
  }

  const soakList = (soaks) =>
    soaks.length > 0 && section("Soaks",
      Dom.table("Soaks", ["Device", "Verdict", "Models", "Backend", "Under load#", "Why", "Started"],
        soaks.slice(0, Controls.rowLimit()).map((soak) => [
          Route.link(`soak/${soak.id}`, soak.device || "unnamed device"),
          Format.state(soak.outcome),
          soak.models.join(", "),
          soak.backends.join(", "),
          soak.load_s == null ? Format.missing("it does not verify") : Format.span(soak.load_s),
          h("div.prose", Format.sentence(soak.detail)),
          Format.date(soak.measured_at),
        ])),
      Controls.more("soaks", soaks.length));

  return { render };
})();
