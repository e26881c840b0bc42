// The kiosk's round: watch the camera or take a file, show the verdict, and start again.

import { call, Refusal } from "./api.js";
import { verdict } from "./verdicts.js";
import { countDown, element, show } from "./view.js";
import { watch } from "./watching.js";
import { say, screen } from "./wording.js";

const NOTICE_AFTER_MS = 8_000; // with no answer from the server
const INFO_LIMIT_MS = 20_000;
const FILE_LIMIT_MS = 480_000; // the server's own limits on an upload and on its work, and a minute
const RETRY_MS = 2_000;
const DOUBLE_TAP_MS = 600;
const FILE_PROBLEMS = { 413: "file_large", 415: "file_unknown", 422: "file_damaged" };

const query = new URLSearchParams(location.search);
const holdMs = 1000 * (Number(query.get("hold")) > 0 ? Number(query.get("hold")) : 10);
const takesFiles = query.get("files") !== "off";

let current = new AbortController();
let holdTimer;
let resetAt = -Infinity;

/** Start an activity, and end the one before it: whatever it waits for then throws, and is never shown. */
function begin(run) {
  current.abort();
  clearTimeout(holdTimer);
  const { signal } = (current = new AbortController());
  const wait = (promise) => promise.finally(() => signal.throwIfAborted());
  const sleep = (ms) => wait(new Promise((resolve) => setTimeout(resolve, ms)));
  /** Return a call's answer or its error, and give notice meanwhile if it is slow. */
  const patiently = (promise, notice) => {
    const timer = setTimeout(() => signal.aborted || notice(), NOTICE_AFTER_MS);
    return wait(promise.catch((error) => error).finally(() => clearTimeout(timer)));
  };
  run({ signal, wait, sleep, patiently }).then(
    (found) => signal.aborted || present(found),
    (error) => {
      if (signal.aborted) return;
      reportError(error);
      holdTimer = setTimeout(startAgain, RETRY_MS);
    },
  );
}

function startAgain() {
  begin((activity) => watch(activity, { facing: query.get("camera") ?? "environment", takesFiles }));
}

function present({ screen, picture, caption }) {
  show(screen, picture, caption);
  picture?.image.close?.();
  hold(holdMs);
}

function hold(ms) {
  clearTimeout(holdTimer);
  holdTimer = setTimeout(startAgain, ms);
  countDown(ms);
}

async function checkFile({ signal, wait, patiently }, file) {
  const caption = file.name;
  if (!file.size) return { screen: screen("verdict", "neutral", "file_empty"), caption };
  show(screen("checking", "calm", "checking"), null, caption);
  const answer = await patiently(inspect(file, signal), () => show(screen("checking", "calm", "slow"), null, caption));
  if (answer instanceof Error) {
    const problem = screen("verdict", "neutral", FILE_PROBLEMS[answer.status] ?? "file_failed");
    return { screen: { ...problem, details: [[say("detail.cause"), answer.message]] }, caption };
  }
  const bytes = Uint8Array.from(atob(answer.preview.jpeg), (character) => character.charCodeAt(0));
  const image = await wait(createImageBitmap(new Blob([bytes])));
  return { screen: verdict(answer), picture: { ...answer.preview, image }, caption };
}

async function inspect(file, signal) {
  const limit = (await call("info", undefined, signal, INFO_LIMIT_MS)).max_body_bytes;
  if (file.size > limit) throw new Refusal(`past the limit of ${limit / 1e6} MB`, 413);
  return call("inspect", file, signal, FILE_LIMIT_MS);
}

function take(file) {
  if (file && takesFiles) begin((activity) => checkFile(activity, file));
}

/** Buttons move when the screen changes, so the second half of a double tap would land on another. */
function tapped({ target }) {
  if (performance.now() - resetAt < DOUBLE_TAP_MS || target.id === "file") return;
  const onVerdict = document.body.dataset.state === "verdict";
  if (target.closest("#choose")) {
    element("file").click();
  } else if (target.closest("#more")) {
    hold(3 * holdMs);
  } else if (onVerdict || target.closest("button")) {
    resetAt = performance.now();
    startAgain();
  }
}

document.onclick = tapped;
document.addEventListener("keydown", ({ key }) => key === "Escape" && startAgain());
element("verdict").onscroll = ({ target }) => {
  if (target.scrollTop && document.body.dataset.state === "verdict") hold(3 * holdMs);
};
element("choose").hidden = !takesFiles;
element("file").onchange = ({ target }) => {
  take(target.files[0]);
  target.value = "";
};

// These also stop the browser from leaving the page to show a dropped file.
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dragging", takesFiles);
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  take(event.dataTransfer.files[0]);
};
document.onpaste = (event) => take(event.clipboardData.files[0]);
document.oncontextmenu = () => takesFiles; // a long touch would offer a way out of a locked kiosk

startAgain();
