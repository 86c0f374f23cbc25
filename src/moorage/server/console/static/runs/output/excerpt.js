// A bounded part of an output, as a value. It has closed blocks of text, which never change, and
// then the `open` bytes that more output may yet redraw. `start` and `end` are offsets in the output.
import { joined } from "./source.js";
import { settled } from "./terminal.js";

const BLOCK_BYTES = 16 * 1024;
const MOST_CHARACTERS = 512 * 1024;
const [NEWLINE, RETURN] = [10, 13];

const decoder = new TextDecoder();

export const emptyAt = (start) => ({ start, end: start, blocks: [], open: new Uint8Array() });

export const charactersIn = (blocks) => blocks.reduce((sum, { text }) => sum + text.length, 0);

/** Of bytes from anywhere in an output, those that begin with a whole line, if any do. */
export function fromLineStart({ start, bytes }) {
  const inner = bytes.subarray(0, -1);
  const skipped = start && (inner.indexOf(NEWLINE) + 1 || inner.indexOf(RETURN) + 1);
  return { start: start + skipped, bytes: bytes.subarray(skipped) };
}

/** Each `{ start, bytes }` is about a block long, and the last is what is left over. */
export function* cut({ start, bytes }) {
  while (bytes.length > BLOCK_BYTES) {
    const length = lengthOfBlock(bytes.subarray(0, BLOCK_BYTES));
    yield { start, bytes: bytes.subarray(0, length) };
    [start, bytes] = [start + length, bytes.subarray(length)];
  }
  yield { start, bytes };
}

/** Up to a line's end, or else up to a redrawing that is not the last, or else between characters. */
function lengthOfBlock(bytes) {
  const middle = BLOCK_BYTES / 2;
  const startsCharacter = (byte, at) => at > middle && byte >> 6 !== 0b10;
  const length = bytes.lastIndexOf(NEWLINE) + 1 || bytes.lastIndexOf(RETURN, middle) + 1;
  return length || Math.max(bytes.findLastIndex(startsCharacter), middle);
}

function closed(pieces) {
  const blocks = pieces.map(({ start, bytes }) => {
    const text = settled(decoder.decode(bytes));
    const kept = bytes.at(-1) === RETURN ? text.slice(0, text.lastIndexOf("\n") + 1) : text;
    return { start, end: start + bytes.length, text: kept };
  });
  return blocks.filter((block) => block.text);
}

/** With the bytes that follow it, and less its start if it grows too long. */
export function extended({ start, end, blocks, open }, bytes) {
  const pieces = [...cut({ start: end - open.length, bytes: joined(open, bytes) })];
  const rest = pieces.pop().bytes.slice();
  const longer = { start, end: end + bytes.length, blocks: [...blocks, ...closed(pieces)], open: rest };
  while (charactersIn(longer.blocks) > MOST_CHARACTERS) longer.start = longer.blocks.shift().end;
  return longer;
}

/** With the bytes before it, and less its end if it grows too long. */
export function preceded(excerpt, earlier) {
  const longer = { ...excerpt, start: earlier.start, blocks: [...closed([...cut(earlier)]), ...excerpt.blocks] };
  while (charactersIn(longer.blocks) > MOST_CHARACTERS) {
    Object.assign(longer, { end: longer.blocks.pop().start, open: new Uint8Array() });
  }
  return longer;
}

/** All of it, as `{ start, text }`. A character whose bytes have not all come is held back. */
export function blocksOf({ end, blocks, open }) {
  const text = settled(new TextDecoder().decode(open, { stream: true }));
  return text ? [...blocks, { start: end - open.length, text }] : blocks;
}
