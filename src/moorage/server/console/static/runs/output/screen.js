// The part of the output that scrolls. It follows the end until the reader turns away from it.
import { Prose } from "../../lib/parts.js";
import { html, useEffect, useLayoutEffect, useMemo, useRef } from "../../lib/ui.js";
import { isFinished } from "../facts.js";
import { Reader } from "./reader.js";
import { Block } from "./text.js";

const NEAR_END_PIXELS = 8;
const CONTEXT_PIXELS = 100;

/** `at` is the offset of a line to show, or null. */
export function Screen({ source, attempt, at, words, isFollowing, onFollow }) {
  const reader = useMemo(() => new Reader(source), []);
  const { blocks, hasEarlier, hasLater, fault } = reader.view.use();
  const screen = useRef();
  /** A block, and how far below the screen's top it is to be once the next blocks are drawn. */
  const anchor = useRef();
  const lastTop = useRef(0);

  useEffect(() => () => reader.stop(), []);

  useLayoutEffect(() => {
    if (isFollowing) reader.follow({ isFinished: isFinished(attempt) });
    else reader.pause();
  }, [isFollowing, isFinished(attempt)]);

  useLayoutEffect(() => {
    if (at === null) return;
    anchor.current = { start: at, top: CONTEXT_PIXELS };
    reader.goTo(at);
  }, [at]);

  useLayoutEffect(() => {
    if (!blocks) return;
    const { current: element } = screen;
    const block = element.querySelector(`[data-start="${anchor.current?.start}"]`);
    if (isFollowing) element.scrollTop = element.scrollHeight;
    else if (block) element.scrollTop = block.offsetTop - anchor.current.top;
    [anchor.current, lastTop.current] = [null, element.scrollTop];
  }, [blocks]);

  function noteScroll({ target: { scrollTop, scrollHeight, clientHeight } }) {
    const isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS;
    if (!isAtEnd && scrollTop < lastTop.current) onFollow(false);
    if (isAtEnd && scrollTop > lastTop.current && !hasLater && at === null) onFollow(true);
    lastTop.current = scrollTop;
  }

  function step(direction, { start } = {}) {
    const block = screen.current.querySelector(`[data-start="${start}"]`);
    anchor.current = block && { start, top: block.offsetTop - screen.current.scrollTop };
    onFollow(false);
    reader[direction]();
  }

  const block = ({ start, text }) => html`<${Block} key=${start} ...${{ start, text, words }} isSought=${start === at} />`;
  return html`
    ${fault && html`<p class="notice bad" role="alert"><${Prose} text=${fault} /></p>`}
    <div class="output-screen" ref=${screen} role="log" aria-live="off" tabindex="0" onScroll=${noteScroll}>
      ${hasEarlier && html`<button onClick=${() => step("earlier", blocks[0])}>Load earlier output</button>`}
      <div>${blocks?.map(block)}</div>
      ${hasLater && html`<button onClick=${() => step("later", blocks.at(-1))}>Load later output</button>`}
      ${!blocks && !fault && html`<p class="loading">Loading…</p>`}
      ${blocks?.length === 0 && html`<p>${absenceOf(attempt)}</p>`}
    </div>
  `;
}

function absenceOf(attempt) {
  if (isFinished(attempt)) return attempt.started_at ? "It printed nothing." : "It ended before its command began.";
  return attempt.started_at ? "It has printed nothing yet." : "Its output will show here once it starts.";
}
