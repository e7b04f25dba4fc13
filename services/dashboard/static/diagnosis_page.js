"use strict";

/** Diagnoses: their list, and one with its findings, experiment, stages and the board's record. */
const DiagnosisPage = (() => {
  const { h, note, section, facts, table, badge, worded } = Dom;
  const { number, sentence, percent } = Format;
  const CLASSES = { model: "model", runtime: "runtime", cpu_io: "CPU and I/O", system: "system" };
  const UNITS = {
    ms: "Time of a frame", cores: "CPU load", C: "Temperature", MHz: "Frequency", W: "Power", MB: "Memory",
    "%": "Load and pressure", "MB/s": "Memory traffic", state: "Throttling", "/s": "Page faults",
  };
  const ONLY_IF_SEEN = ["%", "/s", "state"];
  const spaced = (name) => name.replace(/^(pre|post)_/, "$1-").replaceAll("_", " ");
  const signed = (value) => `${value > 0 ? "+" : ""}${value.toFixed(1)}%`;
  const why = (owner, key) => owner.null_reasons[key] ?? "not measured";
  const absent = (owner, key, lead) => note(worded(sentence(`${lead}: ${why(owner, key)}`)));
  const shown = (owner, key, words = number) => (owner[key] == null ? Format.missing(why(owner, key)) : words(owner[key]));

  const list = (entries) =>
    entries.length > 0 && section("Diagnoses",
      table("Diagnoses", ["Model", "Device", "Backend", "Frame, ms#", "First finding", "At stake#", "Started"],
        entries.slice(0, Controls.rowLimit()).map((one) => [
          Route.link(`diagnosis/${one.id}`, `${one.model || "unnamed model"} at batch ${one.batch}`),
          one.device, one.backend,
          one.frame_ms == null ? Format.missing(one.summary) : number(one.frame_ms),
          h("div.prose", one.cause && [badge(CLASSES[one.cause], "first"), " "], worded(sentence(one.summary))),
          one.share_percent == null ? "" : percent(one.share_percent),
          Format.date(one.measured_at),
        ])),
      Controls.more("diagnoses", entries.length));

  async function render({ id }) {
    const found = await Data.get(`diagnosis-${id}`);
    if (found.problem) return found;
    const { entry, backend } = found;
    const title = `Diagnosis of ${entry.model} on ${entry.device}`;
    const measured = found.frame_ms != null;
    const doubts = found.notes.filter((one) => !found.operators?.notes.includes(one));
    return {
      title,
      head: [h("h1", title), h("p.lede", [
        `${DisclosureView.label(backend)} ${backend.version ?? ""}`.trim(), backend.precision,
        backend.threads && Format.threads(backend.threads), `batch ${found.batch}`,
        Format.date(entry.measured_at), entry.file,
      ].filter(Boolean).join(" · "))],
      body: [
        verdict(found),
        found.interrupted && Dom.banner("warn", "It did not finish.", " ", sentence(found.interrupted)),
        measured && [
          h("div.columns", findings(found), experiment(found)),
          stages(found),
          found.operators ? OperatorsView.sections(found.operators) : section("Operators", absent(found, "operators", "Not studied")),
          board(found),
          trials(found.trials),
        ],
        doubts.length > 0 && section("Doubts", Dom.list(doubts.map(worded))),
        h("div.columns", conditions(found), sources(found.sources)),
        section("Reproduce it",
          found.command && [note("As recorded by the diagnosis's author. Read it before you run it:"), Dom.command(found.command)],
          h("p", h("a", { href: `reports/${id}.json`, download: true }, "Download the diagnosis"),
            measured && [" · ", h("a", { href: `reports/${id}-trace.json`, download: true }, "Download its trace"), ", which Perfetto opens"]),
          note("A diagnosis is shown as it was saved. Unlike a result, it is not verified.")),
      ],
    };
  }

  function verdict({ frame_ms, findings: all, entry }) {
    if (frame_ms == null) return Dom.banner("bad", "Nothing was diagnosed.", " ", worded(sentence(entry.summary)));
    const frame = `A frame takes ${number(frame_ms.p50)} ms (P50), and ${number(frame_ms.p99)} ms at P99.`;
    return Dom.banner("plain", frame, " ", all.length > 0 ? worded(sentence(all[0].summary)) : "No cause has evidence.");
  }

  const findings = ({ findings: all }) =>
    section(["Findings", all.length > 1 && h("small", "Strongest first. Their shares may overlap.")],
      all.length === 0 ? note("None. With no evidence there is no finding, and no advice.")
        : all.map((one) => h("div.card.finding",
          h("div.chips", badge(CLASSES[one.class], "first"),
            h("span.stake", shown(one, "share_percent", (share) => [h("b", percent(share)), " of a frame"]))),
          h("h3", worded(one.summary)),
          Dom.list(one.evidence.map(({ text, source }) => [worded(sentence(text)), " ", badge(source)])))));

  function experiment(found) {
    const planned = found.experiment;
    if (!planned) return section("Experiment", absent(found, "experiment", "None is proposed"));
    const { outcome } = planned;
    const said = (text) => text && worded(sentence(text));
    return section("Experiment", facts([
      ["Change", said(planned.action)],
      ["Expected", planned.expected_change_percent == null ? said(`Not known: ${why(planned, "expected_change_percent")}`)
        : [`${signed(planned.expected_change_percent)} in ${planned.measure}. `, h("span.muted", said(planned.basis))]],
      ["A gain is", `A fall of ${number(planned.threshold_percent)}% or more.`],
      ["Check", said(planned.check)], ["Stop", said(planned.stop)], ["Risk", said(planned.risk)],
      ["Tried", outcome && [
        outcome.held == null ? badge("not judged", "warn") : badge(outcome.held ? "held" : "did not hold", outcome.held ? "good" : "bad"),
        " ", said(outcome.detail),
      ]],
    ]), found.experiment_command && Dom.command(found.experiment_command));
  }

  const stages = (found) =>
    section("Stages", table("Stages", ["Stage", "P50, ms#", "Mean, ms#", "Share of a frame", ""],
      found.stages.map((one) => [
        Format.capital(spaced(one.name)),
        one.p50_ms == null ? "" : number(one.p50_ms), one.mean_ms == null ? "" : number(one.mean_ms),
        one.share_percent == null ? "" : Format.share(one.share_percent),
        h("div.prose.muted", one.p50_ms == null ? worded(sentence(`Not timed: ${why(one, "p50_ms")}`))
          : one.in_call === false && worded("Outside the latency that `bench run` gives.")),
      ])));

  function board(found) {
    const { resources } = found;
    if (!resources) return section("The board", absent(found, "resources", "Not recorded"));
    const { curves, stretches, relations, processes, unread } = resources;
    const end = curves.reduce((last, { seconds }) => Math.max(last, seconds.at(-1)), 0);
    const spans = stretches.map((one) => ({ from: one.from_s, to: one.to_s, label: `+${one.slower_percent.toFixed(0)}%` }));
    const chart = ([unit, title]) => {
      const own = curves.filter((one) => one.unit === unit).slice(0, Chart.MOST_SERIES);
      if (!own.some(({ values }) => !ONLY_IF_SEEN.includes(unit) || values.some(Boolean))) return null;
      return TimelineChart.figure({
        title, unit: unit === "C" ? "°C" : unit, xTitle: "Time, s", end, spans, fromZero: unit !== "C",
        curves: own.map((one, index) => ({ index, label: one.name, x: one.seconds, y: one.values })),
      });
    };
    const slow = stretches.length > 0;
    const figure = (value) => (value == null ? Format.missing("it never moved, or was not read then") : number(value));
    return section(["The board", h("small", slow
      ? `Shaded: ${Format.whole(stretches.length)} slow stretch${stretches.length === 1 ? "" : "es"}, which cost ${percent(resources.stretches_percent)} of the time.` : "No stretch was slow.")],
    h("div.charts.pairs", Object.entries(UNITS).map(chart)),
    relations.length > 0 && h("details", { open: slow }, h("summary", "Each signal over the window"),
      table("Signals", ["Signal", "Unit", "Mean#", "Least#", "Most#", ...(slow ? ["When slow#", "Otherwise#", "Correlation#"] : [])],
        relations.map((one) => [
          [one.signal, one.explains && [" ", badge("moved with them", "warn")]], one.unit, ...[one.mean, one.min, one.max].map(number),
          ...(slow ? [one.when_slow, one.otherwise, one.correlation].map(figure) : []),
        ]))),
    processes?.length > 0 && note("The busiest other processes: ",
      processes.map(({ name, pid, cores }) => `${name} (${pid}), ${number(cores)} cores`).join("; "), "."),
    Object.keys(unread).length > 0 && h("details", h("summary", "Sensors that were not read"),
      facts(Object.entries(unread).map(([name, reason]) => [name, worded(reason)]))));
  }

  const trials = (all) =>
    all.length > 0 && section(["Trials", h("small", "Each changes one setting, in pairs of processes that take turns.")],
      table("Trials", ["Setting", "Was", "Tried", "Pairs#", "Change in P50#", ""], all.map((one) => [
        one.change.key ?? one.change.setting, one.change.was, one.change.value, one.pairs.length,
        one.change_percent == null ? "" : signed(one.change_percent),
        one.change_percent == null && h("div.prose.muted", worded(sentence(`Does not count: ${why(one, "change_percent")}`))),
      ])));

  function conditions(found) {
    const { check, conditions: same, device, model } = found;
    return section("Conditions", facts([
      ["Outputs", check ? [Format.state(check.passed ? "passed" : "failed"), " ", check.detail]
        : sentence(`Not checked: ${why(found, "check")}`)],
      ["Model hash", model.sha256 && h("code", model.sha256)],
      ["Inputs", same && Object.entries(same.shapes).map(([name, shape]) => `${name} ${shape.join("x")}`).join(", ")],
      ["CPUs", same?.cpus.join(", ")],
      ["Warm-up", same && `${Format.count(same.warmup, "call")} or more`],
      ["CPU", device.cpu], ["Governor", device.governors.join(", ")], ["Power mode", device.power_mode],
      ["Sensors read under", device.sysroot !== "/" && device.sysroot],
    ]));
  }

  const sources = (all) =>
    Object.keys(all).length > 0 && section("How each figure was taken", facts([
      ...Object.entries(all).map(([name, { boundary }]) => [badge(name), worded(sentence(boundary))]),
      ...["runtime", "system"].map((key) => [Format.capital(key), [...new Set(Object.values(all).map((one) => one[key]))].join("; ")]),
    ]));

  return { list, render };
})();
