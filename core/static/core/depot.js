// Refreshes data-live elements by polling, at a shorter interval while the page has a data-busy element.
(() => {
  const BUSY_INTERVAL_MS = 1000, IDLE_INTERVAL_MS = 10000;
  const renderedHtmlById = new Map();

  function isInUse(element) {
    const selection = getSelection();
    return element.querySelector("details[open]") || element.matches(":active")
      || (!selection.isCollapsed && selection.containsNode(element, true));
  }

  async function refreshLiveElements() {
    const response = await fetch(location.href, { headers: { "X-Refresh": "1" }, redirect: "error" });
    if (!response.ok) throw new Error(response.statusText);
    const fetchedDocument = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const element of document.querySelectorAll("[data-live]")) {
      const fetchedHtml = fetchedDocument.getElementById(element.id)?.innerHTML;
      if (fetchedHtml !== undefined && fetchedHtml !== (renderedHtmlById.get(element.id) ?? element.innerHTML)
        && !isInUse(element)) {
        element.innerHTML = fetchedHtml;
        renderedHtmlById.set(element.id, fetchedHtml);
      }
    }
  }

  // The interval grows with lastDurationMs, so that a slow server is polled less often.
  function scheduleRefresh(lastDurationMs = 0) {
    setTimeout(async () => {
      const startMs = performance.now();
      if (!document.hidden) {
        const isOnline = await refreshLiveElements().then(() => true, () => false);
        document.body.classList.toggle("d-offline", !isOnline);
      }
      scheduleRefresh(performance.now() - startMs);
    }, document.querySelector("[data-busy]")
      ? Math.min(Math.max(BUSY_INTERVAL_MS, 4 * lastDurationMs), IDLE_INTERVAL_MS)
      : IDLE_INTERVAL_MS);
  }

  async function copyCode(button) {
    const code = button.parentElement.querySelector("code");
    getSelection().selectAllChildren(code);
    // The Clipboard API is available only over HTTPS and on localhost. Elsewhere the text stays selected.
    if (!navigator.clipboard) return;
    await navigator.clipboard.writeText(code.textContent);
    getSelection().removeAllRanges();
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }

  addEventListener("DOMContentLoaded", () => document.querySelector("[data-live]") && scheduleRefresh());

  addEventListener("click", (event) => {
    if (event.target.matches("[data-copy]")) copyCode(event.target);
    for (const menu of document.querySelectorAll(".d-menu[open]")) {
      if (!menu.contains(event.target)) menu.open = false;
    }
  });

  // Unfold closes the sidebar at 1280 px, a common laptop width, and whenever a refresh changes the page height.
  const shouldOpenSidebar = () => innerWidth >= 1280 && localStorage.getItem("sidebarOpen") !== "0";
  document.addEventListener("alpine:init", () => Alpine.data("theme", (defaultTheme) => {
    const component = { ...theme(defaultTheme), sidebarOpen: shouldOpenSidebar() };
    delete component.themeBindings["x-resize.window"];
    component.themeBindings["x-on:resize.window"] = function () { this.sidebarOpen = shouldOpenSidebar(); };
    return component;
  }));

  // Ignore a second POST within 2 seconds, such as that of a double click.
  let lastSubmitMs = -Infinity;
  addEventListener("submit", (event) => {
    if (event.target.method !== "post" || event.defaultPrevented) return;
    if (event.timeStamp - lastSubmitMs < 2000) event.preventDefault();
    else lastSubmitMs = event.timeStamp;
  });
})();
