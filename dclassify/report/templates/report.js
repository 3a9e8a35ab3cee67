// The page is whole without this script. It picks out curves, sorts tables and points out wide ones.
const buttons = [...document.querySelectorAll(".legend button")];

function pickCurves(pointedAt) {
  const picked = buttons.map((button) => button === pointedAt || button.ariaPressed === "true");
  for (const curve of document.querySelectorAll('[id^="curve-"]')) {
    const isPicked = picked[curve.id.split("-").pop()];
    curve.classList.toggle("picked", isPicked);
    curve.classList.toggle("faded", !isPicked && picked.includes(true));
  }
}

for (const button of buttons) {
  button.onmouseenter = () => pickCurves(button);
  button.onmouseleave = () => pickCurves();
  button.onclick = () => {
    button.ariaPressed = String(button.ariaPressed !== "true");
    pickCurves();
  };
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const number = (row) => parseFloat(text(row).replaceAll(",", ""));
  const compare = heading.classList.contains("text")
    ? (a, b) => direction * text(a).localeCompare(text(b), undefined, { numeric: true })
    : (a, b) => isNaN(number(a)) - isNaN(number(b)) || direction * (number(a) - number(b));
  body.append(...[...body.rows].sort(compare));
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
}

for (const heading of document.querySelectorAll(".sortable thead th")) {
  heading.tabIndex = 0;
  heading.onclick = () => sortBy(heading);
  heading.onkeydown = (event) => event.key === "Enter" && sortBy(heading);
}

for (const frame of document.querySelectorAll(".scroll")) {
  const notice = frame.previousElementSibling;
  new ResizeObserver(() => (notice.hidden = frame.scrollWidth <= frame.clientWidth)).observe(frame);
}
