// A click on a row or a point marks both, and asks the server for that circle's plot.
element.addEventListener("click", (event) => {
  const index = event.target.closest("[data-index]")?.dataset.index;
  if (index === undefined) return;
  element.querySelectorAll(".chosen").forEach((node) => node.classList.remove("chosen"));
  element.querySelectorAll(`[data-index="${index}"]`).forEach((node) => node.classList.add("chosen"));
  element.querySelector("tr.chosen").scrollIntoView({ block: "nearest" });
  document.getElementById("plot").scrollIntoView({ block: "nearest" });
  trigger("click", { index: Number(index) });
});
