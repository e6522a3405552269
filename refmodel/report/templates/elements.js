// Building elements. Strings become text nodes and never markup, so nothing from a device or a user can run.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

const SVG_NAMESPACE = new DOMParser().parseFromString("<svg></svg>", "text/html").querySelector("svg").namespaceURI;

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

const numberFormat = new Intl.NumberFormat("en-US");
const number = (value) => numberFormat.format(value);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// The page's own menus name the outcomes, worst first, and the runs.
const form = document.getElementById("filters");
const OUTCOMES = new Map(
  [...form.querySelectorAll("option[data-mark]")].map((option, rank) => [
    option.value,
    { rank, mark: option.dataset.mark, words: option.text },
  ]),
);
const RUN_NAMES = [...(form.elements.run?.options ?? [])].slice(1).map((option) => option.text);

function badge(result, run) {
  const { mark, words } = result ? OUTCOMES.get(result.outcome) : { mark: "·", words: "Absent" };
  const letter = RUN_NAMES[run]?.split(":")[0];
  return html(
    "span",
    { class: `badge ${result?.outcome ?? "untested"}` },
    letter && `${letter} `,
    html("span", { "aria-hidden": "true" }, mark),
    ` ${words}`,
  );
}
