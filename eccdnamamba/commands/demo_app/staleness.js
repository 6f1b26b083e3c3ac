// Old results are hidden from the moment the input changes until the server answers, however busy it is.
const output = () => document.getElementById("output");
document.addEventListener("input", (event) => {
  if (event.target.closest("#text")) output().dataset.input = "edited";
});
document.addEventListener("submitted", () => {
  output().dataset.input = "waiting";
  output().scrollIntoView({ block: innerWidth < 800 ? "start" : "nearest" });
});
watch("value", () => {
  if (output().dataset.input === "waiting") delete output().dataset.input;
});
