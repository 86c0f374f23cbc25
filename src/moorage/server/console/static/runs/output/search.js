// Searches a whole output as it streams by, and keeps only the lines that match.
import { counted } from "../../lib/format.js";
import { useLive } from "../../lib/live.js";
import { Loaded } from "../../lib/parts.js";
import { withQuery } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { cut } from "./excerpt.js";
import { joined, piecesOf } from "./source.js";
import { plain } from "./terminal.js";
import { marked, patternOf } from "./text.js";

const MOST_MATCHES = 200;
const [CHARACTERS_BEFORE, CHARACTERS_SHOWN] = [60, 240];
const NEWLINE = 10;

export function Matches({ source, words, at }) {
  const result = useLive((signal) => search(source, patternOf(words), signal), [words], { once: true });
  const link = ({ start, text }) => html`
    <li><a href=${withQuery({ at: start })} aria-current=${start === at}>${marked(text, words)}</a></li>
  `;
  return html`
    <section class="output-matches" aria-label="Matches">
      <${Loaded} result=${result}>
        ${(matches) => html`
          <p role="status">${summaryOf(matches.length)} <a href=${withQuery({ find: null })}>Close</a></p>
          <ol>${matches.map(link)}</ol>
        `}
      <//>
    </section>
  `;
}

function summaryOf(count) {
  if (count === MOST_MATCHES) return `The first ${count} matching lines. Add words to find later ones.`;
  return count ? `${counted(count, "matching line")} in the whole output.` : "No line of the output matches.";
}

async function search(source, pattern, signal) {
  const matches = [];
  let rest = { start: 0, bytes: new Uint8Array() };
  for await (const bytes of piecesOf(await source.open({}, signal))) {
    const blocks = [...cut({ start: rest.start, bytes: joined(rest.bytes, bytes) })];
    rest = blocks.pop();
    for (const block of blocks) {
      matches.push(...matchesIn(block, pattern));
      if (matches.length >= MOST_MATCHES) return matches.slice(0, MOST_MATCHES);
    }
  }
  return [...matches, ...matchesIn(rest, pattern)].slice(0, MOST_MATCHES);
}

/** Each has the offset of its line, and the text around the words. */
function* matchesIn({ start, bytes }, pattern) {
  const text = plain(new TextDecoder().decode(bytes));
  if (!pattern.test(text)) return;
  let offset = 0;
  for (const line of text.split("\n")) {
    const drawn = line.split("\r").findLast((each) => pattern.test(each));
    if (drawn) {
      const from = Math.max(0, drawn.search(pattern) - CHARACTERS_BEFORE);
      yield { start: start + offset, text: (from ? "…" : "") + drawn.slice(from, from + CHARACTERS_SHOWN) };
    }
    offset = bytes.indexOf(NEWLINE, offset) + 1;
  }
}
