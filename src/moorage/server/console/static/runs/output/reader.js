// Moves an excerpt through an output: along with its end, to a place in it, or a step either way.
import { sleep, whenVisible } from "../../lib/live.js";
import { store } from "../../lib/store.js";
import { blocksOf, charactersIn, emptyAt, extended, fromLineStart, preceded } from "./excerpt.js";
import { piecesOf } from "./source.js";

const [TAIL_BYTES, STEP_BYTES] = [32 * 1024, 128 * 1024];
/** Megabytes of a progress bar may come to one line, so a step goes on until it has some text. */
const [ENOUGH_CHARACTERS, MOST_READS] = [4096, 64];
const [DRAW_MS, RETRY_MS] = [100, 1000];

export class Reader {
  /** `{ blocks, hasEarlier, hasLater, fault }`, with no `blocks` until the first have come. */
  view = store({});
  #source;
  #excerpt = null;
  #hasLater = false;
  #task = new AbortController();
  #following = null;
  #drawing = null;

  constructor(source) {
    this.#source = source;
  }

  stop() {
    this.#task.abort();
  }

  /** Stops following, but not a step that is under way. */
  pause() {
    this.#following?.abort();
  }

  /** A hidden tab gives up its connection, as a browser has few. */
  follow({ isFinished }) {
    this.#run(async (signal) => {
      do {
        await whenVisible();
        await this.#catchUp(signal);
        if (isFinished) return;
        for await (const bytes of this.#news(signal)) {
          this.#excerpt = extended(this.#excerpt, bytes);
          this.#drawing ??= setTimeout(() => this.#draw(), DRAW_MS);
        }
        await sleep(RETRY_MS);
      } while (!signal.aborted);
    });
    this.#following = this.#task;
  }

  goTo(offset) {
    this.#run(async (signal) => {
      this.#excerpt = emptyAt(offset);
      await this.#readLater(signal);
      if (this.#excerpt.end > offset) return this.#readEarlier(signal);
      this.#excerpt = null; // It is past the end.
      await this.#catchUp(signal);
    });
  }

  earlier() {
    this.#run((signal) => this.#readEarlier(signal));
  }

  later() {
    this.#run((signal) => this.#readLater(signal));
  }

  /** One task at a time, which is tried again for as long as the server is away. */
  async #run(task) {
    this.stop();
    clearTimeout(this.#drawing);
    this.#drawing = null;
    const { signal } = (this.#task = new AbortController());
    while (!signal.aborted) {
      try {
        await task(signal);
        return this.#draw();
      } catch (error) {
        if (signal.aborted) return;
        this.view.set({ ...this.view.get(), fault: error.message });
        if (!error.isOutage) return;
        await sleep(RETRY_MS);
      }
    }
  }

  async #catchUp(signal) {
    const offset = this.#excerpt?.end;
    const most = this.#excerpt ? STEP_BYTES : TAIL_BYTES;
    const tail = await this.#source.read({ offset, tail_bytes: most }, most, signal);
    const { start, bytes } = tail.start === offset ? tail : fromLineStart(tail);
    this.#excerpt = extended(start === offset ? this.#excerpt : emptyAt(start), bytes);
    this.#hasLater = false;
    this.#draw();
    if (!this.#excerpt.blocks.length) await this.#readEarlier(signal);
    this.#draw();
  }

  async *#news(signal) {
    const hidden = new AbortController();
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
    try {
      const range = { offset: this.#excerpt.end, follow: true };
      yield* piecesOf(await this.#source.open(range, AbortSignal.any([signal, hidden.signal])));
    } catch (error) {
      if (!hidden.signal.aborted) throw error;
    } finally {
      hidden.abort();
    }
  }

  async #readEarlier(signal) {
    const { start: from } = this.#excerpt;
    for (let reads = 0; reads < MOST_READS && this.#excerpt.start > 0; reads++) {
      const { start, end } = this.#excerpt;
      const offset = Math.max(0, start - STEP_BYTES);
      const earlier = await this.#source.read({ offset }, start - offset, signal);
      this.#excerpt = preceded(this.#excerpt, fromLineStart(earlier));
      this.#hasLater ||= this.#excerpt.end < end;
      if (this.#hasEnough((block) => block.start < from)) return;
    }
  }

  async #readLater(signal) {
    const { end: from } = this.#excerpt;
    for (let reads = 0; reads < MOST_READS; reads++) {
      const { bytes } = await this.#source.read({ offset: this.#excerpt.end }, STEP_BYTES, signal);
      this.#excerpt = extended(this.#excerpt, bytes);
      this.#hasLater = bytes.length === STEP_BYTES;
      if (!this.#hasLater || this.#hasEnough((block) => block.start >= from)) return;
    }
  }

  #hasEnough(isNew) {
    return charactersIn(this.#excerpt.blocks.filter(isNew)) >= ENOUGH_CHARACTERS;
  }

  #draw() {
    this.#drawing = null;
    const excerpt = this.#excerpt;
    this.view.set({ blocks: blocksOf(excerpt), hasEarlier: excerpt.start > 0, hasLater: this.#hasLater });
  }
}
