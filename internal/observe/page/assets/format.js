// Numbers, times and references, in words.

export const count = (n) => n.toLocaleString("en");
export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${(n / 1024 ** power).toFixed(power ? 1 : 0)} ${units[power]}`;
}

export function duration(seconds) {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 1) return `${Math.floor(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  return roughly(seconds);
}

function roughly(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

// Both times are the operator's, since the browser's clock may differ.
export const between = (from, to) => roughly(Math.max(0, (new Date(to) - new Date(from)) / 1000));

export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

export const fullName = (ref) => [ref.namespace, ref.name].filter(Boolean).join("/");
export const describe = (ref) => [ref.kind, fullName(ref)].filter(Boolean).join(ref.name ? " " : " in ") + (ref.cluster ? ` in cluster ${ref.cluster}` : "");
export const refKey = (ref) => JSON.stringify([ref.group, ref.kind, ref.namespace, ref.name, ref.cluster]);

// found says what a read returned.
export function found(read) {
  if (read.error) return "failed";
  if (read.verb === "list") return `${count(read.found)} found`;
  return read.found ? "found" : "not found";
}
