// Drawing a screen. Text from a picture or a file's name only ever goes into `textContent`.

const SVG = "http://www.w3.org/2000/svg";
const SHOWN_SIDE = 2048;

export const element = (id) => document.getElementById(id);

let shown = null;

/** `picture` is a canvas or an ImageBitmap, in whose pixels the screen's region lies. */
export function show(screen, picture = null, caption = "") {
  if (screen === shown && !caption) return;
  shown = screen;
  Object.assign(document.body.dataset, { state: screen.state, tone: screen.tone });
  element("symbol").setAttribute("href", `#${screen.tone}`);
  element("title").textContent = screen.title;
  element("advice").textContent = screen.advice;
  element("identity").hidden = !screen.id;
  element("label").textContent = screen.id?.label ?? "";
  element("id").textContent = screen.id?.text ?? screen.id?.hex ?? "";
  element("hex").textContent = screen.id?.text ? screen.id.hex : "";
  element("findings").replaceChildren(...(screen.findings ?? []).map(finding));
  element("caption").textContent = caption;
  element("next").hidden = screen.state !== "verdict";
  element("retry").hidden = screen.state !== "no-camera";
  drawStill(picture);
  drawOutline(picture, screen.region);
  element("places").replaceChildren(...(screen.places ?? []).map(place));
}

export function countDown(duration) {
  element("countdown").animate({ scale: ["1 1", "0 1"] }, { duration, fill: "forwards" });
}

function finding([tone, text]) {
  const symbol = document.createElementNS(SVG, "svg");
  symbol.appendChild(document.createElementNS(SVG, "use")).setAttribute("href", `#${tone}`);
  const item = document.createElement("li");
  item.dataset.tone = tone;
  item.append(symbol, Object.assign(document.createElement("span"), { textContent: text }));
  return item;
}

function place([kind, outline]) {
  const polygon = document.createElementNS(SVG, "polygon");
  polygon.setAttribute("class", kind);
  polygon.setAttribute("points", outline.join(" "));
  return polygon;
}

function drawStill(picture) {
  const still = element("still");
  const scale = picture ? Math.min(1, SHOWN_SIDE / Math.max(picture.width, picture.height)) : 0;
  still.hidden = !picture;
  // Setting the size also erases the last person's picture.
  still.width = Math.ceil((picture?.width ?? 0) * scale);
  still.height = Math.ceil((picture?.height ?? 0) * scale);
  if (picture) still.getContext("2d").drawImage(picture, 0, 0, still.width, still.height);
}

function drawOutline(picture, region) {
  const outlined = Boolean(picture && region);
  element("overlay").toggleAttribute("hidden", !outlined);
  if (!outlined) return;
  const { width, height } = picture;
  const points = region.join(" ");
  element("overlay").setAttribute("viewBox", `0 0 ${width} ${height}`);
  element("outline").setAttribute("points", points);
  element("shade").setAttribute("d", `M-2,-2 H${width + 2} V${height + 2} H-2 Z M${points} Z`);
}
