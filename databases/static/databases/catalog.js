// Shows the space that the selected databases need, before they are tracked.
(() => {
  const selection = document.getElementById("selection");
  if (!selection) return;
  const [estimateOutput, storeSelect, trackButton] = selection.children;
  const UNITS = ["byte", "kilobyte", "megabyte", "gigabyte", "terabyte"];

  function formatSize(byteCount) {
    const power = Math.min(Math.floor(Math.log10(byteCount || 1) / 3), UNITS.length - 1);
    const options = { style: "unit", unit: UNITS[power], maximumSignificantDigits: 3 };
    return (byteCount / 1000 ** power).toLocaleString("en", options);
  }

  function updateEstimate() {
    const checkboxes = [...document.querySelectorAll("[data-size]:checked")];
    const sizes = checkboxes.map((checkbox) => Number(checkbox.dataset.size));
    const totalBytes = sizes.reduce((sum, size) => sum + size, 0);
    const { copies: copyCount = 1, free = "" } = storeSelect.selectedOptions[0]?.dataset ?? {};
    const freeBytes = free === "" ? Infinity : Number(free);
    const peakBytes = totalBytes * copyCount;
    const sentences = [
      `${sizes.length} selected: ${formatSize(totalBytes)} now, up to ${formatSize(peakBytes)} with old and new versions.`,
    ];
    if (sizes.includes(0)) sentences.push("Some sizes are unknown.");
    if (peakBytes > freeBytes) sentences.push(totalBytes > freeBytes ? "That does not fit." : "Updates may not fit.");
    const severityClass = totalBytes > freeBytes ? "d-error" : peakBytes > freeBytes ? "d-warning" : "";
    estimateOutput.textContent = sizes.length ? sentences.join(" ") : "Select the databases to track.";
    estimateOutput.className = `d-status-text ${severityClass}`;
    trackButton.disabled = !sizes.length;
  }

  addEventListener("change", ({ target }) => (target.matches("#search select") ? target.form.submit() : updateEstimate()));
  addEventListener("pageshow", updateEstimate);
  new MutationObserver(updateEstimate).observe(document.getElementById("entries"), { childList: true });
})();
