/* The parts that views are made of. Text enters the document only as text nodes and attributes. */

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @param {string} selector a tag and its classes, such as "span.faint"
 * @param {Record<string, string | number | false | ((event: any) => void)>} attributes
 * @param {...(Child | Child[])} children
 */
function element(selector, attributes = {}, ...children) {
  const [name, ...classes] = selector.split(".");
  const made = document.createElement(name);
  made.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes))
    if (typeof value === "function") made.addEventListener(key, value);
    else if (value !== false) made.setAttribute(key, textVisible(String(value)));
  fill(made, ...children);
  return made;
}

/** @param {string} selector of a bare element @param {...(Child | Child[])} children */
function tag(selector, ...children) {
  return element(selector, {}, ...children);
}

/** @param {Element} parent @param {...(Child | Child[])} children */
function fill(parent, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat())
    if (child) fragment.append(typeof child === "string" ? textVisible(child) : child);
  parent.replaceChildren(fragment);
}

/** @param {string} text */
function faint(text) {
  return tag("span.faint", text);
}

/**
 * A name from the program.
 * @param {string} text
 */
function code(text, title = text) {
  return element("code", { title }, text);
}

/** @param {Settings} changes @param {...Child} children */
function link(changes, ...children) {
  return element("a", { href: addressWith(changes) }, ...children);
}

/** @param {string} id that keeps the focus on it @param {string} text @param {() => void} click */
function plainButton(id, text, click) {
  return element("button.plain", { id, click }, text);
}

/**
 * A row of buttons for one setting.
 * @param {string} name
 * @param {string} title
 * @param {readonly {key: string, title?: string}[]} choices
 * @param {Settings} resets what a change makes meaningless
 */
function choiceControl(name, title, choices, resets = {}) {
  const current = chosen(name, choices);
  const buttons = choices.map(choice =>
    element(
      "button",
      {
        id: `${name}-${choice.key}`,
        "aria-pressed": String(choice === current),
        click: () => go({ ...resets, [name]: choice.key }),
      },
      choice.title || choice.key,
    ),
  );
  return element(
    "div.choices",
    { role: "group", "aria-label": title },
    faint(title),
    tag("div", buttons),
  );
}

/** @param {string} name @param {string} title @param {Settings} resets */
function switchControl(name, title, resets = {}) {
  const on = Boolean(setting(name));
  return tag(
    "label.switch",
    element("input", {
      type: "checkbox",
      id: name,
      checked: on && "",
      change: () => go({ ...resets, [name]: on ? "" : 1 }),
    }),
    title,
  );
}

/** @param {string} title @param {() => void} refresh draws what depends on the search */
function searchControl(title, refresh) {
  let timer = 0;
  return element("input.search", {
    type: "search",
    id: "search",
    placeholder: `${title}  ( / )`,
    "aria-label": title,
    spellcheck: "false",
    value: setting("search"),
    input: event => {
      keep({ search: event.target.value });
      clearTimeout(timer);
      timer = setTimeout(refresh, 80);
    },
  });
}

/** Whether a text has the searched words in it, in any case. Null if nothing is searched for. */
function searchTest() {
  const wanted = setting("search").trim().toLowerCase();
  return wanted ? (/** @type {string} */ text) => text.toLowerCase().includes(wanted) : null;
}

/** @param {...Child} words */
function hint(...words) {
  return tag("p.hint", ...words);
}

/** @param {string} title @param {Child} aside @param {...(Child | Child[])} content */
function panel(title, aside, ...content) {
  return tag("section.panel", tag("header", tag("h2", title), aside), ...content);
}

/** @param {string} title @param {string} figure @param {string} detail @param {string} tone */
function card(title, figure, detail, tone = "") {
  return tag(`div.card.${tone}`, tag("h3", title), tag("strong", figure), faint(detail));
}

/** @param {number} part @param {number} whole */
function bar(part, whole, tone = "") {
  const width = whole ? Math.min(100, (100 * part) / whole) : 0;
  return element(
    `span.bar.${tone}`,
    { "aria-hidden": "true" },
    element("span", { style: `width:${width}%` }),
  );
}

/**
 * A size, with the exact number for a pointer that rests on it.
 * @param {number} bytes
 */
function size(bytes) {
  return element(
    bytes ? "span" : "span.faint",
    { title: textCounted(bytes, "byte") },
    textSize(bytes),
  );
}

/** @param {number} part @param {number} whole */
function share(part, whole, tone = "") {
  return tag("span.share", bar(part, whole, tone), faint(textPercent(part, whole)));
}

/** @param {Keyed} keyed */
function keyedName({ name, detail }) {
  return tag("span.named", code(name), detail && faint(detail));
}

/** @param {string} name of a custom property of style.css */
function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/**
 * Runs once the view is in the document, and may return how to undo it.
 * @type {(() => void | (() => void))[]}
 */
const whenShown = [];
