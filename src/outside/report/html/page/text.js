/* Figures, as dowse's text reports write them. */

const groupedDigits = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @param {number} count */
function textCount(count) {
  return groupedDigits.format(count);
}

/** @param {number} count @param {string} noun */
function textCounted(count, noun) {
  return `${textCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} value */
function threeDigits(value) {
  return value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
}

/** @param {number} bytes */
function textSize(bytes) {
  if (bytes < 10000) return `${textCount(bytes)} B`;
  const units = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (bytes /= 1024; bytes >= 999.5; bytes /= 1024) unit++;
  return `${threeDigits(bytes)} ${units[unit]}`;
}

/** @param {Amount} amount */
function textAmount(amount, noun = "block") {
  return `${textSize(amount.bytes)} in ${textCounted(amount.blocks, noun)}`;
}

/** @param {number} change @param {(value: number) => string} write */
function textSigned(change, write = textSize) {
  return (change > 0 ? "+" : change < 0 ? "−" : "") + write(Math.abs(change));
}

/** @param {number} us */
function textDuration(us) {
  if (us < 1000) return `${Math.round(us)} µs`;
  if (us < 999500) return `${threeDigits(us / 1e3)} ms`;
  if (us < 120e6) return `${threeDigits(us / 1e6)} s`;
  return us < 7200e6 ? `${threeDigits(us / 60e6)} min` : `${threeDigits(us / 3600e6)} h`;
}

/**
 * Only nothing is "0%" and only everything is "100%".
 * @param {number} part
 * @param {number} whole
 */
function textPercent(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  if (percent > 0 && percent < 1) return "<1%";
  return percent > 99 && percent < 100 ? ">99%" : `${Math.round(percent)}%`;
}

/** @param {string} word */
function textCapital(word) {
  return word[0].toUpperCase() + word.slice(1);
}

/** @param {string} path */
function pathBase(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * Spells out the characters that are invisible, or that would reorder their neighbours.
 * @param {string} text
 */
function textVisible(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, character => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code.padStart(4, "0")}` : `\\x${code.padStart(2, "0")}`;
  });
}
