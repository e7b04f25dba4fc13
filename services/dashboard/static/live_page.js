"use strict";

/** A daemon's running job and its queue. */
const LivePage = (() => {
  const { h, note, section, table } = Dom;
  const what = (job) => `${job.kind} of ${job.models.join(", ")}`;
  /** A soak that broke a limit is "done" too, which would look like a pass. */
  const outcome = (job) => (job.state === "done" && job.verdict) || job.state;

  async function render(_, summary) {
    const live = await Data.read("live");
    if (live.problem) return live;
    const title = `Queue of ${live.device ?? summary.remote}`;
    const head = [h("h1", title), h("p.lede", `${summary.remote} · live and read-only`)];
    if (live.unreachable) {
      const body = Dom.banner("warn", "The daemon is out of reach.",
        Dom.worded(` ${live.unreachable} This page keeps trying.`));
      return { title, head, body };
    }
    const row = (job) => [h("code", job.id), what(job), Format.date(job.submitted)];
    return {
      title,
      head,
      body: [
        section("Running", live.running ? running(live) : note("Nothing is running.")),
        section("Waiting", live.queued.length === 0 ? note("Nothing is waiting.")
          : table("Waiting", ["Job", "What", "Submitted", "Jobs ahead#"], live.queued.map((job) => [...row(job), job.ahead]))),
        live.ended.length > 0 && section(["Ended", h("small", h("code", `bench result JOB --remote ${summary.remote}`), " saves a job's report.")],
          table("Ended", ["Job", "What", "Submitted", "Outcome", "Why"], live.ended.map((job) =>
            [...row(job), Format.state(outcome(job)), job.reason && Dom.worded(job.reason)]))),
      ],
    };
  }

  function running({ running: job, events }) {
    const step = events.findLast(({ kind }) => kind === "progress");
    return h("div.card",
      h("h3", Format.capital(what(job)), " ", h("code", job.id)),
      h("p", h("b", step?.text ?? "starting"), job.remaining_s != null && ` · about ${Format.span(Math.round(job.remaining_s))} left`),
      h("progress", { max: 1, value: step?.done, "aria-label": "Progress" }),
      h("ol.log", { reversed: true }, events.filter((event) => event !== step).reverse().map(({ text }) => h("li", text))));
  }

  return { render };
})();
