// Settled output as elements, in colour, with the words that are searched for marked.
import { Component, html } from "../../lib/ui.js";
import { stretchesOf } from "./terminal.js";

const LOOKS = ["bold", "faint", "italic", "underline"];

/** It ignores case, and captures the words. */
export const patternOf = (words) => new RegExp(`(${words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");

export function marked(text, words) {
  if (!words) return text;
  return text.split(patternOf(words)).map((part, num) => (num % 2 ? html`<mark>${part}</mark>` : part));
}

export class Block extends Component {
  shouldComponentUpdate(next) {
    return ["text", "words", "isSought"].some((name) => next[name] !== this.props[name]);
  }

  render({ start, text, words, isSought }) {
    const stretches = stretchesOf(text).map((stretch) => styled(stretch, marked(stretch.text, words)));
    return html`<pre data-start=${start} class=${isSought && "sought"}>${stretches}</pre>`;
  }
}

function styled(stretch, content) {
  const { fg, bg } = stretch;
  const looks = LOOKS.filter((look) => stretch[look]);
  if (!fg && !bg && !looks.length) return content;
  const style = { color: fg && colourOf(fg), background: bg && colourOf(bg) };
  return html`<span class="${looks.join(" ")} ${bg ? "filled" : ""}" style=${style}>${content}</span>`;
}

const colourOf = ({ class_name: name, rgb }) => (name === "truecolor" ? `rgb(${rgb})` : `var(--${name})`);
