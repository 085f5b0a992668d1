const form = document.getElementById("filter");
const rest = document.getElementById("rest");
const cases = [...document.querySelectorAll(".case")];
const { words, suite, status, found } = form.elements;
let texts;

function filter() {
  texts ??= cases.map((row) => row.textContent.toLowerCase());
  const wanted = words.value.toLowerCase().split(/\s+/).filter(Boolean);
  const active = Boolean(wanted.length || suite.value || status.value);
  cases.forEach((row, at) => {
    row.hidden = !(
      ["", row.dataset.suite].includes(suite.value) &&
      ["", row.dataset.status].includes(status.value) &&
      wanted.every((word) => texts[at].includes(word))
    );
  });
  found.value = active ? `${cases.filter((row) => !row.hidden).length} of ${cases.length}` : "";
  if (rest) rest.open = rest.firstElementChild.hidden = active;
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
form.hidden = !cases.length;
