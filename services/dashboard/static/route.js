"use strict";

/** The whole view is in the URL's fragment, so that it can be shared, from disk too. */
const Route = (() => {
  const CARRIED = ["power", "pick"]; // These follow the reader from page to page.
  const MOST_PICKS = 8; // As many as the charts can tell apart.

  function current() {
    const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
    const [page, id = ""] = path.split("/");
    const params = Object.fromEntries(new URLSearchParams(query.join("?")));
    const ids = (params.pick ?? "").split(",").filter((one) => /^[0-9a-f]{16}$/.test(one));
    const picks = [...new Set(ids)].slice(0, MOST_PICKS);
    return { path, page, id, params, picks, mode: params.power === "off" ? "plain" : "power" };
  }

  function address(path, params) {
    const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
    const query = new URLSearchParams(given).toString().replaceAll("%2C", ",");
    return `#/${path}${query && `?${query}`}`;
  }

  function to(path, params = {}) {
    const now = current().params;
    const carried = Object.fromEntries(CARRIED.map((name) => [name, now[name]]));
    return address(path, { ...carried, ...params });
  }

  /** Another view of the same page. It replaces this one, so that Back leaves the page. */
  function change(params) {
    const now = current();
    history.replaceState(null, "", address(now.path, { ...now.params, ...params }));
    dispatchEvent(new Event("viewchange"));
  }

  function pick(id, chosen) {
    const others = current().picks.filter((one) => one !== id);
    change({ pick: (chosen ? [...others, id] : others).join(",") });
  }

  const link = (path, ...children) => Dom.h("a", { href: to(path) }, children);

  return { MOST_PICKS, current, to, change, pick, link };
})();
