// Drawing a screen. Text from a picture, a file's name or a wording file only ever goes into text nodes.

const SVG = "http://www.w3.org/2000/svg";
const SHOWN_SIDE = 2048;

export const element = (id) => document.getElementById(id);

let shown = null;

/**
 * A verdict has `facts` and `details` as [name, value], `findings` as [tone, text], and `outlines` and `places`.
 * Their points lie in the `width` and `height` of `picture`, whose `image` may be smaller.
 */
export function show(screen, picture = null, caption = "") {
  const name = JSON.stringify([screen, caption]);
  if (name === shown && !picture) return; // or a screen reader would say it again
  shown = name;
  Object.assign(document.body.dataset, { state: screen.state, tone: screen.tone });
  element("symbol").setAttribute("href", `#${screen.tone}`);
  element("title").textContent = screen.title;
  element("advice").textContent = screen.advice;
  fill("facts", screen.facts?.flatMap(pair));
  fill("findings", screen.findings?.map(finding));
  fill("details", screen.details?.flatMap(pair));
  Object.assign(element("more"), { hidden: element("details").hidden, open: false });
  element("caption").textContent = caption;
  element("next").hidden = screen.state !== "verdict";
  element("retry").hidden = screen.state !== "no-camera";
  element("cancel").hidden = screen.state !== "checking";
  element("verdict").scrollTop = 0;
  drawStill(picture?.image);
  drawOverlay(picture, picture ? screen : {});
}

export function countDown(duration) {
  element("countdown").animate({ scale: ["1 1", "0 1"] }, { duration, fill: "forwards" });
}

function fill(id, children = []) {
  element(id).replaceChildren(...children);
  element(id).toggleAttribute("hidden", !children.length);
}

function html(tag, text) {
  const node = document.createElement(tag);
  node.append(Object.assign(document.createElement("bdi"), { textContent: text }));
  return node;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const pair = ([name, value]) => [html("dt", name), html("dd", value)];
const polygon = (points, attributes) => svg("polygon", { points: points.join(" "), ...attributes });

function finding([tone, text]) {
  const item = html("li", text);
  item.dataset.tone = tone;
  item.prepend(svg("svg", { "aria-hidden": true }, svg("use", { href: `#${tone}` })));
  return item;
}

function drawStill(image) {
  const still = element("still");
  const scale = image ? Math.min(1, SHOWN_SIDE / Math.max(image.width, image.height)) : 0;
  still.hidden = !image;
  // Setting the size also erases the last person's picture.
  still.width = Math.ceil((image?.width ?? 0) * scale);
  still.height = Math.ceil((image?.height ?? 0) * scale);
  if (image) still.getContext("2d").drawImage(image, 0, 0, still.width, still.height);
}

function drawOverlay(picture, { outlines = [], places = [] }) {
  element("overlay").toggleAttribute("hidden", !outlines.length);
  element("overlay").setAttribute("viewBox", `0 0 ${picture?.width ?? 1} ${picture?.height ?? 1}`);
  fill("holes", outlines.map(({ points }) => polygon(points)));
  fill("places", places.map(({ kind, points }) => polygon(points, { class: kind })));
  fill(
    "outlines",
    outlines.map(({ points, tone, label }) => {
      const [x, y] = [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
      const size = Math.max(picture.width, picture.height) / 14;
      const number = svg("text", { x, y, "font-size": size, "stroke-width": size / 6 }, label);
      return svg("g", { "data-tone": tone }, polygon(points), number);
    }),
  );
}
