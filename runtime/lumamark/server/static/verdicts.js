// From the server's answer to a screen. Each check gives an outcome, and the gravest is the headline.

import { clock, list, moment, percent, say, screen } from "./wording.js";

const WHOLE = 0.97; // of an area; outlines are not exact
const PLACES = ["top_left", "top", "top_right", "left", "middle", "right", "bottom_left", "bottom", "bottom_right"];
const OUTCOMES = Object.entries({
  warning: [
    ...["moved", "revoked", "edited", "video_edited", "unlisted"],
    ...["credentials_differ", "credentials_invalid", "bad_seal", "no_seal"],
  ],
  neutral: ["unclear", "unsure", "page_only", "part", "credentials_unread", "bare", "nothing_sealed", "nothing"],
  good: ["copy", "camera_copy", "video_copy", "sealed"],
}).flatMap(([tone, names]) => names.map((name) => ({ name, tone })));

/** Hints that come only when a mark was seen. */
export const SEEN = ["far", "close", "faint"];

const rank = (name) => OUTCOMES.findIndex((outcome) => outcome.name === name);
const toneOf = (name) => OUTCOMES[rank(name)].tone;
const outlineOf = (mark) => mark.manifest?.shown?.outline ?? mark.region; // only that much was compared

/** Word an answer of /v1/inspect or, with no `preview`, the `marks` in a camera's frame. */
export function verdict(answer) {
  const { marks, c2pa, seal, preview, hint } = answer;
  const kind = preview ? (preview.video ? "video" : "file") : "camera";
  const judged = marks
    .map((mark) => ({ ...mark, outcome: markOutcome(mark, kind) }))
    .sort((a, b) => rank(a.outcome) - rank(b.outcome));
  const outcomes = new Set([...judged.map((mark) => mark.outcome), ...fileOutcomes(answer)]);
  if (seal?.found) outcomes.delete("bare"); // a seal proves more than a record would
  const [headline, ...others] = [...outcomes].sort((a, b) => rank(a) - rank(b));
  const tone = toneOf(headline);

  const distinct = judged.filter((mark, at) => judged.findIndex((each) => each.payload === mark.payload) === at);
  const visible = judged.filter((mark) => ["page", "track", "start_s"].every((at) => mark[at] === marks[0][at]));
  const alone = distinct.length === 1 ? distinct[0] : null;
  const unsaid = others.filter((name) => toneOf(name) === "warning" && (alone || !judged.some((mark) => mark.outcome === name)));
  return {
    ...screen("verdict", tone, headline),
    facts: [...(alone ? facts(alone) : distinct.map(summary)), ...sealFacts(seal)],
    findings: [
      ...unsaid.map((name) => ["warning", `${say(`${name}.title`)}. ${say(`${name}.advice`)}`]),
      ...(alone ? recordFindings(alone, tone === "good" && !seal?.found) : []),
      ...fileFindings(headline, c2pa, seal, hint),
      ...originFindings(c2pa, alone?.recovered_c2pa),
    ],
    details: [...distinct.flatMap(details), ...sealDetails(seal)],
    outlines: visible.filter(outlineOf).map((mark) => ({
      points: outlineOf(mark),
      // One picture's outline follows the headline, so that it is never green beside a warning.
      tone: alone ? tone : toneOf(mark.outcome),
      label: alone ? "" : distinct.findIndex((each) => each.payload === mark.payload) + 1,
    })),
    places: kind === "video" ? [] : visible.flatMap(places),
  };
}

function markOutcome({ manifest }, kind) {
  if (!manifest) return "bare";
  if (manifest.status === "copy") return kind === "file" ? "copy" : `${kind}_copy`;
  if (manifest.status === "edited" && kind === "video") return "video_edited";
  if (manifest.status === "unsure" && manifest.unclear.length) return "unclear";
  return manifest.status;
}

function* fileOutcomes({ marks, c2pa, seal, preview, unmarked, unconfirmed_share }) {
  if (c2pa?.binding === "differs") yield "credentials_differ";
  if (c2pa?.state === "invalid") yield "credentials_invalid";
  else if (c2pa?.binding === "unread") yield "credentials_unread";

  if (seal?.found) yield "sealed";
  else if (seal?.signer) yield "bad_seal";
  else if (seal) yield marks.length ? "no_seal" : "nothing_sealed";
  else if (!marks.length) yield "nothing";

  // A true picture says nothing for what lies beside it in the same file.
  if (!preview || seal?.found || !marks.some((mark) => mark.manifest?.status === "copy")) return;
  if (unmarked || marks.some((mark) => mark.track)) yield "page_only";
  else if (unconfirmed_share) yield "part";
}

/** Beside any picture but the recorded one, a camera's name would lend it trust. */
const isRecorded = ({ manifest }) => ["copy", "edited"].includes(manifest?.status);
const deviceName = ({ device }) => device && (device.name || say("fact.device_number", device));

function facts(mark) {
  if (!isRecorded(mark)) return [];
  const { manifest } = mark;
  const changes = (manifest.edits ?? []).filter((edit) => !edit.kind).map((edit) => placeName(edit, mark));
  return [
    [say("fact.changed"), list([...new Set(changes)])],
    [say(manifest.status === "copy" ? "fact.title" : "fact.original_title"), manifest.fields.title],
    [say("fact.author"), manifest.fields.author],
    [say("fact.device"), deviceName(manifest)],
    [say("fact.time"), moment(manifest.timeline?.start_time ?? manifest.time)],
  ].filter(([, value]) => value);
}

function summary(mark, at) {
  const { manifest } = mark;
  const origin = isRecorded(mark) ? [manifest.fields.title, deviceName(manifest), moment(manifest.time)] : [];
  const name = mark.outcome === "camera_copy" ? "copy" : mark.outcome;
  return [say("fact.picture", { number: at + 1 }), [say(`${name}.title`), ...origin].filter(Boolean).join(" · ")];
}

/** Name the ninth of the picture, as it is shown, that holds the middle of an edit. */
function placeName({ outline }, mark) {
  const [column, row] = [0, 1].map((axis) => {
    const span = (points) => [Math.min, Math.max].map((pick) => pick(...points.map((point) => point[axis])));
    const [[from, to], [low, high]] = [span(outline), span(outlineOf(mark))];
    return Math.max(0, Math.min(2, Math.floor((3 * ((from + to) / 2 - low)) / (high - low))));
  });
  return say(`place.${PLACES[3 * row + column]}`);
}

function places({ manifest }) {
  return ["edits", "unclear"].flatMap((kind) =>
    (manifest?.[kind] ?? []).filter((area) => area.outline).map((area) => ({ kind, points: area.outline })),
  );
}

/** `reassure` is false wherever another check says more, or says otherwise. */
function* recordFindings(mark, reassure) {
  if (!isRecorded(mark)) return;
  const { edits, shown, signer, timeline } = mark.manifest;
  for (const { kind, start_s, end_s } of (edits ?? []).filter((edit) => edit.kind)) {
    yield ["warning", say(`change.${kind}`, { start: clock(start_s), end: clock(Math.ceil(end_s)) })];
  }
  if (reassure) yield edits ? ["good", say("finding.no_edit")] : ["neutral", say("finding.edits_unknown")];
  const share = shown?.share ?? timeline?.shown;
  if (share < WHOLE) yield ["neutral", say("finding.cropped", { share: percent(share) })];
  if (!["device", "fleet"].includes(signer)) yield ["neutral", say("finding.unsigned")];
}

function* fileFindings(headline, c2pa, seal, hint) {
  const tone = toneOf(headline) === "good" ? "good" : "neutral";
  if (seal?.found && headline !== "sealed") yield [tone, say("finding.sealed")];
  const state = c2pa?.binding === "differs" ? null : c2pa?.state; // another picture's signer is of no account
  if (state === "trusted") yield [tone, say("finding.credentials_trusted", c2pa)];
  if (state === "valid") yield ["neutral", say("finding.credentials_unknown")];
  if (SEEN.includes(hint)) yield ["neutral", say("finding.trace")];
}

/** A copy that has lost its Content Credentials may have them `recovered` from its record. */
function* originFindings(c2pa, recovered) {
  if (recovered?.state === "trusted") yield ["neutral", say("finding.credentials_recovered", recovered)];
  const sources = [c2pa, recovered].filter((each) => each?.state !== "invalid").map((each) => each?.source_type);
  if (/trainedAlgorithmicMedia/i.test(sources.join())) yield ["neutral", say("finding.generated")];
}

function details(mark) {
  return [
    [say("detail.id"), mark.payload.match(/.{1,4}/g).join(" ")],
    [say("detail.text"), mark.text],
    [say("detail.page"), mark.page],
    [say("detail.key"), mark.key_id],
    [say("detail.device"), isRecorded(mark) && mark.manifest.device?.number.toString()],
  ].filter(([, value]) => value);
}

function sealFacts(seal) {
  return typeof seal?.record?.time === "string" ? [[say("fact.sealed"), moment(seal.record.time)]] : [];
}

function* sealDetails(seal) {
  if (seal?.signer) yield [say("detail.signer"), seal.signer];
  for (const [name, value] of Object.entries(seal?.record ?? {})) {
    yield [name, typeof value === "string" ? moment(value) : JSON.stringify(value)];
  }
}
