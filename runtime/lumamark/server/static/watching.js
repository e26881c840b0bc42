// Watching the camera until a picture reads. An `activity` is described in kiosk.js.

import { call, newSession } from "./api.js";
import { Camera } from "./camera.js";
import { SEEN, verdict } from "./verdicts.js";
import { element, show } from "./view.js";
import { say, screen } from "./wording.js";

const ADVICE_AFTER_MS = 5_000;
const HINT_MS = 1_500; // long enough to read
const REST_AFTER_MS = 10_000; // of a still view; then a frame is searched only now and then
const RESTING_FRAME_MS = 10_000;
const FRAME_MS = 250; // keeps within the server's default rate limit
const FRAME_LIMIT_MS = 60_000;
const GLANCE_MS = 150;
const RETRY_MS = 2_000;
const WARNINGS_TO_BE_SURE = 3; // a hand or glare can make one frame look like another picture
const MISSES_TO_FORGET = 3; // frames in a row with no sign of a mark: that visitor has gone
const CAMERA_PROBLEMS = {
  NotAllowedError: "camera_blocked",
  NotFoundError: "camera_missing",
  SecurityError: "camera_insecure",
};

const READY = screen("ready", "calm", "ready");
const OFFLINE = screen("offline", "warning", "offline");
const looking = (key) => screen("looking", "calm", key);
const camera = new Camera(element("video"));

/** Return a verdict, and the frame that it is about. */
export async function watch(activity, options) {
  for (;;) {
    if (!camera.live) await openCamera(activity, options);
    const found = await search(activity);
    if (found) return found;
  }
}

async function openCamera({ wait, sleep }, { facing, takesFiles }) {
  show(screen("starting", "calm", "starting"));
  for (let error; (error = await wait(camera.open(facing).catch((problem) => problem))); ) {
    const notice = screen("no-camera", "warning", CAMERA_PROBLEMS[error.name] ?? "camera_busy");
    show(takesFiles ? { ...notice, advice: `${notice.advice} ${say("camera.or_file")}` } : notice);
    // Trying again must not put the browser's question to someone who has just declined it.
    const refusal = error.name === "NotAllowedError" && (await wait(camera.permission()));
    do await sleep(RETRY_MS);
    while (refusal && refusal !== "granted" && refusal === (await wait(camera.permission())));
  }
}

/** Send frames, which the server pools, until one reads. Return nothing if the camera goes away. */
async function search(activity) {
  const [session, doubts, start] = [newSession(), new Doubts(), performance.now()];
  let [movingSince, lastMoved, lastSent, hintedAt] = [null, start, start, -Infinity];
  camera.moved();
  show(READY);
  while (camera.live) {
    const now = performance.now();
    if (camera.moved()) [movingSince, lastMoved] = [movingSince ?? now, now];
    const resting = now - lastMoved > REST_AFTER_MS;
    if (resting) movingSince = null;
    if (resting && now - lastSent < RESTING_FRAME_MS) {
      await activity.sleep(GLANCE_MS);
      continue;
    }

    const { canvas, jpeg } = await activity.wait(camera.frame());
    const answer = await activity.patiently(read(jpeg, session, activity.signal), () => show(OFFLINE));
    lastSent = performance.now();
    if (answer instanceof Error) {
      show(answer.busy ? looking("busy") : OFFLINE);
      await activity.sleep(answer.retryMs || RETRY_MS);
      lastMoved = performance.now(); // keep asking, even if nothing moves
      continue;
    }
    if (doubts.settledBy(answer)) {
      return { screen: verdict(answer), picture: { image: canvas, width: canvas.width, height: canvas.height } };
    }
    if (answer.found) lastMoved = lastSent;

    // An empty room may be dark or out of focus too.
    const hint = answer.found ? "faint" : !resting || SEEN.includes(answer.hint) ? answer.hint : null;
    if (lastSent - hintedAt > HINT_MS) {
      if (hint) hintedAt = lastSent;
      const unhinted = movingSince !== null && (now - movingSince > ADVICE_AFTER_MS ? "still_looking" : "looking");
      show(hint || unhinted ? looking(hint || unhinted) : READY);
    }
    await activity.sleep(now + FRAME_MS - performance.now());
  }
  return null;
}

/** Return a frame's answer with all its `marks`, since a forgery may be held beside a true picture. */
async function read(jpeg, session, signal) {
  const first = await call(`frames?session=${session}`, jpeg, signal, FRAME_LIMIT_MS);
  const marks = first.found ? [first] : [];
  if (first.manifest?.status === "copy") {
    const all = await call("verify?all=true", jpeg, signal, FRAME_LIMIT_MS);
    marks.push(...all.marks.filter((mark) => mark.payload !== first.payload));
  }
  return { found: first.found, hint: first.hint, marks };
}

/** Counts the frames that speak against each picture, for as long as it stays in view. */
class Doubts {
  #counts = new Map();
  #misses = 0;

  settledBy({ found, hint, marks }) {
    this.#misses = found ? 0 : this.#misses + (SEEN.includes(hint) ? 1 / 4 : 1);
    if (this.#misses >= MISSES_TO_FORGET) this.#counts.clear();
    if (!found) return false;
    const doubted = marks.filter(({ manifest }) => manifest && manifest.status !== "copy");
    const earlier = this.#counts;
    this.#counts = new Map(doubted.map(({ payload }) => [payload, (earlier.get(payload) ?? 0) + 1]));
    return !doubted.length || Math.max(...this.#counts.values()) >= WARNINGS_TO_BE_SURE;
  }
}
