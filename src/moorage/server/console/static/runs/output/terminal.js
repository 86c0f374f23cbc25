// What a terminal would make of a job's output. It is never read as markup, and makes no links.
import { AnsiUp } from "../../vendor/ansi_up.js";

/** Titles and links, control sequences, other escapes, and single controls but tabs and line ends. */
const CONTROLS = /\x1b\][^\x07\x1b\r\n]*(?:\x07|\x1b\\)?|\x1b\[[0-?]*[ -/]*[@-~]?|\x1b[ -/]*[0-~]?|[\0-\x08\v\f\x0e-\x1f\x7f]/g;
const COLOUR = /^\x1b\[[\d;]*m$/;
const MOVES = /(\n|\r|\x1b\[\d*[AF]|\x1b\[[01]?G|\x1b\[2K)/;

export const plain = (text) => text.replace(CONTROLS, "");

/** The lines that are left once progress bars have redrawn them, with no control but colours. */
export function settled(text) {
  const lines = [""];
  let [row, isRedrawn] = [0, false];
  for (const [num, part] of text.split(MOVES).entries()) {
    if (num % 2 === 0) {
      const shown = part.replace(CONTROLS, (control) => (COLOUR.test(control) ? control : ""));
      if (isRedrawn && plain(shown)) [lines[row], isRedrawn] = [lastColourOf(lines[row]), false];
      lines[row] += shown;
      continue;
    }
    if (part === "\n") lines[++row] ??= "";
    if (/[AF]$/.test(part)) row = Math.max(0, row - (parseInt(part.slice(2)) || 1));
    isRedrawn = lines[row] !== "";
  }
  return lines.join("\n");
}

/** It outlasts the text that is drawn over. */
const lastColourOf = (line) => line.match(CONTROLS)?.at(-1) ?? "";

/** Settled text as `{ text, bold, faint, italic, underline, fg, bg }` for each stretch of one look. */
export function stretchesOf(text) {
  const stretches = [];
  const parser = Object.assign(new AnsiUp(), { transform_to_html: (stretch) => void stretches.push(stretch) });
  parser.ansi_to_html(text);
  return stretches;
}
