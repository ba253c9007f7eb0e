// Numbers and times as people read them. A value that is not known shows as a dash.

function numbers(options) {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (Number.isFinite(value) ? format(value) : "–");
}

export const count = numbers({ maximumFractionDigits: 0 });
export const short = numbers({ notation: "compact", maximumSignificantDigits: 3 });
export const score = numbers({ maximumSignificantDigits: 2 });
export const percent = numbers({ style: "percent", maximumFractionDigits: 1 });

const UNITS = [["day", 86_400], ["hour", 3_600], ["minute", 60]];
const relative = new Intl.RelativeTimeFormat("en", { style: "narrow" });

export function ago(timestamp, now) {
  const seconds = (now - Date.parse(timestamp)) / 1000;
  const [unit, length] = UNITS.find(([, length]) => seconds >= length) ?? [];
  return unit ? relative.format(-Math.floor(seconds / length), unit) : "just now";
}

export const date = (timestamp) =>
  new Date(timestamp).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
