// The words that the server put in the page, and numbers, lists and times in their language.

const words = JSON.parse(document.getElementById("words").textContent);
// The visitor's own dialect orders a date as they expect it.
const locale = navigator.languages.find((tag) => tag.startsWith(`${words.language}-`)) ?? words.language;

/** Return an entry of wording.json, with its placeholders filled. */
export const say = (key, values = {}) => words[key].replace(/\{(\w+)\}/g, (_, name) => values[name]);

/** A screen has a state, a tone, a title and advice. A verdict adds what `view.show` lists. */
export function screen(state, tone, key) {
  return { state, tone, title: say(`${key}.title`), advice: say(`${key}.advice`) };
}

export const list = (items) => new Intl.ListFormat(locale).format(items);
export const percent = (share) => share.toLocaleString(locale, { style: "percent" });

/** Show an ISO time in the screen's own zone. One with no zone names no moment, so it stays as it is. */
export function moment(text) {
  const date = new Date(text);
  if (!/^\d{4}-.*T.*(Z|[+-]\d\d:\d\d)$/.test(text) || isNaN(date)) return text;
  const parts = { year: "numeric", month: "long", day: "numeric", hour: "numeric", minute: "2-digit" };
  return date.toLocaleString(locale, { ...parts, timeZoneName: "short" });
}

/** Show a place in a video as a player does. */
export function clock(seconds) {
  return new Date(1000 * seconds).toISOString().slice(11, 19).replace(/^00:0?|^0/, "");
}
