"use strict";

/** Shows the page that the URL names, and shows it again when the results change. */
(() => {
  const { h, fill, update } = Dom;
  const POLL_MS = 2000;
  const PAGES = new Map([
    ["", OverviewPage], ["model", BoardPage], ["compare", ComparePage], ["result", ResultPage],
    ["soak", SoakPage], ["diagnosis", DiagnosisPage], ["pools", PoolsPage], ["live", LivePage], ["files", FilesPage],
  ]);
  const main = document.getElementById("main");
  let turn = 0;
  let shownPath = null;

  const problemPage = (problem) => ({
    title: "Not found",
    body: h("div.empty", h("h1", "Nothing to show"), h("p", Dom.worded(problem)), h("p", Route.link("", "Go to the overview"))),
  });

  async function show({ navigated = false } = {}) {
    const mine = ++turn;
    main.setAttribute("aria-busy", "true");
    const route = Route.current();
    const summary = await Data.get("summary");
    let view = (await PAGES.get(route.page)?.render(route, summary)) ?? { problem: "There is no such page." };
    if (mine !== turn) return;
    if (view.problem) view = problemPage(summary.unread ? "The reports are still being read." : view.problem);

    const focused = document.activeElement;
    const moved = shownPath !== null && shownPath !== route.path;
    const scrolled = [...main.querySelectorAll(".scroller")].map((one) => one.scrollLeft);
    document.title = `${view.title} · accelbench`;
    Chart.release();
    frame(route, summary);
    const put = route.page === "live" && shownPath === route.path ? update : fill;
    put("head", view.head);
    // Replacing an input that is being typed in would close a phone's keyboard.
    if (navigated || !document.getElementById("controls").contains(focused)) fill("controls", view.controls);
    put("body", view.body);
    shownPath = route.path;
    if (moved) {
      scrollTo(0, 0);
      main.focus({ preventScroll: true });
    } else {
      main.querySelectorAll(".scroller").forEach((one, index) => scrolled[index] && (one.scrollLeft = scrolled[index]));
      if (!focused.isConnected) again(focused)?.focus({ preventScroll: true });
    }
    await Chart.drawAll();
    if (mine === turn) main.setAttribute("aria-busy", "false");
  }

  /** What has taken the place of an element, so that the keyboard keeps its place. */
  const again = (gone) =>
    document.getElementById(gone.id) ?? [...document.links].find((link) => link.href === gone.href) ?? main;

  function frame(route, { models, pools, remote, unused, unread, verified, release }) {
    const tab = (path, ...words) =>
      h("a", { href: Route.to(path), "aria-current": route.path === path && "page" }, words);
    const menu = h("details.menu",
      h("summary", { id: "models", "aria-current": route.page === "model" && "page" }, "Leaderboards"),
      h("div", models.map(({ id, title }) => tab(`model/${id}`, title))));
    menu.open = shownPath === route.path && Boolean(document.querySelector(".menu[open]"));
    update("nav",
      h("a.brand", { href: Route.to("") }, h("img", { src: "static/icon.svg", alt: "" }), "accelbench"),
      tab("", "Overview"), models.length > 0 && [menu, tab("compare", "Compare")],
      pools && tab("pools", "Pools"), remote && tab("live", "Queue"),
      unused > 0 && tab("files", "Not used ", Dom.badge(Format.whole(unused))));
    fill("status", unread > 0 && `Still reading ${Format.count(unread, "file")}, so the rankings are incomplete.`);
    fill("footer", h("p", verified), h("p", `accelbench ${release}`));
    update("tray", route.picks.length > 0 && route.page !== "compare" && [
      h("a.button", { href: Route.to("compare") }, `Compare ${Format.count(route.picks.length, "result")}`),
      h("button", { type: "button", onclick: () => Route.change({ pick: null }) }, "Clear"),
    ]);
  }

  let lost = false;
  async function attempt(work) {
    try {
      await work();
      lost = false;
    } catch (error) {
      lost = true;
      fill("status", "This page could not be brought up to date. ",
        Data.onDisk ? "Export the site again." : "Is bench visualize still running?");
      console.error(error);
    }
  }

  async function poll() {
    if (!document.hidden || shownPath === null) {
      await attempt(async () => {
        if ((await Data.look()) || lost || Route.current().page === "live") await show();
      });
    }
    if (!Data.onDisk) setTimeout(poll, POLL_MS);
  }

  function closeMenu() {
    const menu = document.querySelector(".menu[open]");
    if (menu?.contains(document.activeElement)) document.getElementById("models").focus();
    menu?.removeAttribute("open");
  }

  addEventListener("hashchange", () => attempt(() => show({ navigated: true })));
  addEventListener("viewchange", () => attempt(show));
  addEventListener("keydown", ({ key }) => key === "Escape" && closeMenu());
  addEventListener("click", ({ target }) => target.closest("#models") || closeMenu());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => attempt(show));
  document.getElementById("skip").addEventListener("click", () => main.focus());
  poll();
})();
