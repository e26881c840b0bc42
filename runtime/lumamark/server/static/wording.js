// Everything that the page says. A screen has a state, a tone, a title and advice, and maybe an ID and findings.

import { Refusal } from "./api.js";

const screen = (state, tone, title, advice) => ({ state, tone, title, advice });

export const STARTING = screen(
  "starting",
  "calm",
  "Starting the camera",
  "Allow the camera if the browser asks.",
);
export const READY = screen(
  "ready",
  "calm",
  "Hold a picture up to the camera",
  "A print or a phone's screen will do. Keep all four of its corners in view.",
);
export const LOOKING = screen(
  "looking",
  "calm",
  "Looking for a mark",
  "Hold the picture still, with all four corners in view.",
);
export const STILL_LOOKING = screen(
  "looking",
  "calm",
  "No mark found yet",
  "Bring the picture closer, hold it flat, and tilt it away from glare.",
);
export const CHECKING = screen("checking", "calm", "Checking the file", "This takes a moment.");
export const OFFLINE = screen(
  "offline",
  "warning",
  "The checking service is not answering",
  "This page will carry on by itself when the service is back.",
);

const CAMERA_PROBLEMS = {
  NotAllowedError: [
    "The camera is blocked",
    "Allow the camera for this page, with the icon beside the browser's address, and try again.",
  ],
  NotFoundError: ["No camera found", "Plug a camera in, and it will start by itself."],
  SecurityError: [
    "The camera needs a secure page",
    "Browsers offer the camera only over HTTPS or on localhost, so open this page in one of those ways.",
  ],
};
const OTHER_CAMERA_PROBLEM = [
  "The camera does not start",
  "Close other programs that use it, check its cable, and try again.",
];

export function cameraProblem(error, takesFiles) {
  const [title, advice] = CAMERA_PROBLEMS[error.name] ?? OTHER_CAMERA_PROBLEM;
  return screen(
    "no-camera",
    "warning",
    title,
    takesFiles ? `${advice} You can also choose or drop a file.` : advice,
  );
}

export function fileProblem(error) {
  if (!(error instanceof Refusal)) {
    return screen(
      "verdict",
      "warning",
      "The file was not checked",
      "It could not be sent to the checking service. Try again.",
    );
  }
  const title = error.status >= 500 ? "The file was not checked" : "This file cannot be checked";
  return screen("verdict", "warning", title, `${error.message[0].toUpperCase()}${error.message.slice(1)}.`);
}

/** Word the answer of /v1/verify or /v1/frames, and that of /v1/unseal if there is one. */
export function verdict(mark, seal) {
  const findings = [...markFindings(mark, seal), ...credentialFindings(mark.c2pa), ...sealFindings(seal)];
  const id = mark.found ? identity(mark) : null;
  const places = ["edits", "unclear"].flatMap((kind) =>
    (mark.manifest?.[kind] ?? []).filter(({ outline }) => outline).map(({ outline }) => [kind, outline]),
  );
  const region = mark.manifest?.shown?.outline ?? mark.region; // only that much was compared
  return { ...screen("verdict", ...headline(mark, seal)), id, findings, region, places };
}

/** A visitor asks which camera took it, so its name goes above the ID. */
function identity({ payload, text, manifest }) {
  const hex = payload.match(/.{1,4}/g).join(" ");
  const name = manifest?.status === "copy" && manifest.device?.name;
  return name ? { label: "DEVICE", text: name, hex: `ID ${hex}` } : { label: "ID", text, hex };
}

function headline(mark, seal) {
  if (mark.manifest?.status === "edited" && mark.manifest.timeline)
    return ["warning", "Video was edited", "It was cut, reordered, added to or painted over since it was recorded."];
  if (mark.manifest?.status === "edited")
    return ["warning", "Picture was edited", "It differs from the recorded picture where it is outlined in red."];
  if (mark.manifest?.status === "moved")
    return ["warning", "Mark on the wrong picture", "Its ID was given to another picture."];
  if (mark.manifest?.status === "unlisted")
    return ["warning", "Mark not on the list", "No picture is listed under its ID."];
  if (mark.manifest?.status === "revoked")
    return ["warning", "Mark no longer trusted", "Its owner has revoked the device, or withdrawn the picture."];
  if (mark.manifest?.status === "unsure" && mark.manifest.unclear.length)
    return [
      "nothing",
      "Mark found, copy unconfirmed",
      "The dotted part could not be checked. Move fingers off it, tilt it away from glare, and try again.",
    ];
  if (mark.manifest?.status === "unsure")
    return ["nothing", "Mark found, copy unconfirmed", "This could not be compared with what was recorded."];
  if (mark.c2pa?.binding === "differs")
    return ["warning", "Credentials do not match", "The file names an ID that its pixels do not carry."];
  if (mark.c2pa?.state === "invalid")
    return ["warning", "Credentials not valid", "The file has changed since it was signed, or its signature has lapsed."];
  if (mark.found) return ["good", "Mark found", "This picture carries an ID."];
  if (seal?.found) return ["good", "Seal intact", "This picture carries no ID, but it is sealed."];
  return [
    "nothing",
    "No mark found",
    "This kiosk does not know it, or this copy is too damaged to read.",
  ];
}

function* markFindings(mark, seal) {
  if (!mark.found) return;
  yield ["good", `The ID was made with key ${mark.key_id}.`];
  if (mark.manifest?.status === "copy") {
    yield ["good", "It is a copy of the picture given this ID."];
    yield* recordFindings(mark.manifest);
    if (!seal?.found) yield* editFindings(mark.manifest);
  } else if (!mark.manifest) {
    yield ["nothing", "Not proved: that this is the picture that was stamped, or that it is unedited."];
  }
}

function* editFindings({ edits, shown }) {
  if (shown?.share < 0.97) yield ["nothing", `It shows ${Math.round(100 * shown.share)}% of that picture.`];
  yield edits
    ? ["good", "No edit was found, though a very small one could be missed."]
    : ["nothing", "Not proved: that its details are unedited."];
}

/** Only for a copy: beside any other picture, a device's name would lend it trust. */
function* recordFindings({ device, signer, time, fields }) {
  const when = time.replace("T", " at ").replace("Z", " UTC");
  const name = device?.name ? `${device.name} (device ${device.number})` : `device ${device?.number}`;
  if (device) yield ["good", `Signed by ${name}.`];
  yield signer === "device" || signer === "fleet"
    ? ["good", `Stamped on ${when}, by the signer's clock.`]
    : ["nothing", `Stamped on ${when}, says a record that its stamper did not sign.`];
  if (fields.title) yield ["nothing", `Title: ${fields.title}`];
  if (fields.author) yield ["nothing", `Author: ${fields.author}`];
}

function* credentialFindings(c2pa) {
  if (c2pa?.state === "trusted") yield ["good", `Its Content Credentials are signed by ${c2pa.signer}.`];
  if (c2pa?.state === "valid")
    yield ["nothing", "Its Content Credentials come from a signer whom this kiosk does not know."];
  if (c2pa?.state === "invalid") yield ["warning", "Its Content Credentials are not valid."];
}

function* sealFindings(seal) {
  if (seal?.found) {
    yield ["good", `No pixel has changed since signer ${seal.signer} sealed it.`];
    for (const [name, value] of Object.entries(seal.record)) {
      yield ["nothing", `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`];
    }
  } else if (seal?.signer) {
    yield ["warning", `It is sealed by a signer whom this kiosk does not know: ${seal.signer}.`];
  }
}
