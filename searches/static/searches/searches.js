// Offers only the programs that can search the selected database, and rejects an oversized file before its upload.
(() => {
  const typesElement = document.getElementById("database-types");
  if (!typesElement) return;
  const types = JSON.parse(typesElement.textContent);
  const { database, program, query_file: fileInput } = typesElement.closest("form").elements;

  function updatePrograms() {
    for (const option of program.options) {
      option.disabled = types.programs[option.value] !== types.databases[database.value];
    }
    if (program.selectedOptions[0].disabled) program.value = [...program.options].find((option) => !option.disabled).value;
  }

  database.addEventListener("change", updatePrograms);
  updatePrograms();
  fileInput.addEventListener("change", () => {
    const exceedsLimit = fileInput.files[0]?.size > fileInput.dataset.maxBytes;
    fileInput.setCustomValidity(exceedsLimit ? "This file exceeds the limit. Split it, or use blastdepot search." : "");
    if (exceedsLimit) fileInput.reportValidity();
  });
})();
