// Live regions, copying and the search key. The server renders everything: this only moves its elements into place.
"use strict";
{
  const EVERY = 2000;
  const LONGEST_WAIT = 30_000;
  const regions = () => [...document.querySelectorAll("[data-live]")];
  const rendered = new Map(regions().map((region) => [region.id, region.innerHTML]));
  let paused = false;
  let pressing = false;
  let failures = 0;

  function isInUse(region) {
    const selection = getSelection();
    const isSelected = !selection.isCollapsed && selection.containsNode(region, true);
    return pressing || isSelected || region.querySelector(":focus-visible, .u-over:hover");
  }

  function replace(region, fresh) {
    if (!fresh || fresh.innerHTML === rendered.get(region.id) || isInUse(region)) return;
    rendered.set(region.id, fresh.innerHTML);
    for (const details of region.querySelectorAll("details[id]")) {
      fresh.querySelector(`#${CSS.escape(details.id)}`)?.toggleAttribute("open", details.open);
    }
    const scrolled = [...region.querySelectorAll(".table")].map((table) => table.scrollLeft);
    region.replaceChildren(...fresh.childNodes);
    region.querySelectorAll(".table").forEach((table, at) => (table.scrollLeft = scrolled[at] ?? 0));
  }

  // All tabs of an address share one allowance. They leave half of it for the pages that someone asks for.
  function restAfter({ headers }) {
    const figure = (name) => Number(headers.get(`x-ratelimit-${name}`));
    return figure("remaining") < figure("limit") / 2 ? Math.max(EVERY, figure("reset") * 1000) : EVERY;
  }

  async function refresh() {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(LONGEST_WAIT) });
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!paused) {
      for (const region of regions()) replace(region, page.getElementById(region.id));
      document.dispatchEvent(new Event("refreshed"));
    }
    return restAfter(response);
  }

  function showState() {
    for (const button of document.querySelectorAll("[data-pause]")) {
      button.hidden = false;
      button.ariaPressed = paused;
      button.textContent = paused ? "Paused" : failures ? "Reconnecting" : "Live";
      button.toggleAttribute("data-failing", failures > 0);
    }
  }

  // It asks at a steady pace and holds no stream. So the chain's speed does not matter, and no tab keeps a connection.
  async function follow() {
    for (let rest = EVERY; ; ) {
      showState();
      await new Promise((resolve) => setTimeout(resolve, rest));
      try {
        rest = paused || document.hidden ? EVERY / 4 : await refresh();
        failures = 0;
      } catch {
        rest = Math.min(LONGEST_WAIT, EVERY * 2 ** failures++);
      }
    }
  }

  let toastTimer;
  async function copy(text) {
    // A page that is served over plain HTTP from another machine has no clipboard.
    if (!navigator.clipboard) return prompt("Copy this:", text);
    const toast = document.querySelector(".toast");
    toast.textContent = await navigator.clipboard.writeText(text).then(() => "Copied", () => "The browser refused to copy");
    clearTimeout(toastTimer);
    toastTimer = setTimeout(() => (toast.textContent = ""), 1500);
  }

  addEventListener("click", ({ target }) => {
    if (target.matches("[data-copy]")) copy(target.dataset.copy);
    if (target.matches("[data-pause]")) {
      paused = !paused;
      showState();
    }
  });
  for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
    addEventListener(type, () => (pressing = type === "pointerdown"));
  }
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select, textarea")) return;
    event.preventDefault();
    document.querySelector(".masthead input").focus();
  });
  // A filter that is left blank stays out of the URL.
  addEventListener("formdata", ({ target, formData }) => {
    if (!target.matches(".filters")) return;
    for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
  }, true);

  if (rendered.size) follow();
}
