// The server rejects an oversized upload without reading it, which a browser reports only as a connection error.
addEventListener("change", () => {
  const field = document.querySelector("[data-max-bytes]");
  if (!field) return;
  const files = [...field.form.querySelectorAll("[type=file]")].flatMap((input) => [...input.files]);
  const totalBytes = files.reduce((sum, file) => sum + file.size, 0);
  const exceedsLimit = totalBytes > field.dataset.maxBytes || files.length > field.dataset.maxFiles;
  field.setCustomValidity(exceedsLimit ? "These files exceed the upload limit. Compress them, or use a results directory." : "");
  if (exceedsLimit) field.reportValidity();
});
