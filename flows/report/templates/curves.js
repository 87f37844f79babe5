// Highlights one system in the training plots. Each SVG fades its other lines when its URL ends in #pick-NUMBER.
for (const section of document.querySelectorAll(".curves")) {
  const buttons = section.querySelectorAll(".legend button");
  for (const button of buttons) {
    button.addEventListener("click", () => {
      const isPicked = button.getAttribute("aria-pressed") !== "true";
      for (const other of buttons) other.setAttribute("aria-pressed", isPicked && other === button);
      for (const image of section.querySelectorAll("img")) {
        image.src = image.src.split("#")[0] + (isPicked ? `#pick-${button.value}` : "");
      }
    });
  }
}
