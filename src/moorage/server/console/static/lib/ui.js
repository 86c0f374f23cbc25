// Preact, with templates that need no build. What a template is given is always text, never markup.
import { h } from "../vendor/preact.js";
import htm from "../vendor/htm.js";

export const html = htm.bind(h);
export { Component, render } from "../vendor/preact.js";
export * from "../vendor/hooks.js";
