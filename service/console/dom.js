// Elements are built from nodes and never from markup, so text from a log or catalogue stays text.

export const $ = (id) => document.getElementById(id);

export function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const empty = (tag, text) => el(tag, { className: "empty" }, text);

/** A labelled bar that is filled to `share`, from 0 to 1. */
export function meter(label, share, text, tone) {
  return el(
    "div",
    { className: `meter ${tone}` },
    el("span", {}, label),
    el("b", {}, text),
    el("progress", { value: share, ariaLabel: label }),
  );
}
