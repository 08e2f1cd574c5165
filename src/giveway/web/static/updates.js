// Updating the page from a newer copy. Elements are modified rather than replaced, so focus,
// selection, scrolling and what has been typed all stay.
"use strict";

const SETTLING = 500; // ms for which a button that has just come up ignores the pointer
const MAX_LOG_LINES = 5000;
const CONTROLS = "input:not([type=hidden]), select, textarea";
const BUTTONS = "[method=post] button";

const byId = (id) => document.getElementById(id);
const added = new WeakSet(); // This script made these elements, so updates leave them alone.

function element(tag, properties) {
  const made = Object.assign(document.createElement(tag), properties);
  added.add(made);
  return made;
}

// What has been entered

const touched = new WeakSet(); // These controls have input that has not been sent.

const isCheck = (control) => control.type === "checkbox" || control.type === "radio";
const valueOf = (control) => (isCheck(control) ? control.checked : control.value);

function defaultOf(control) {
  if (isCheck(control)) return control.defaultChecked;
  if (!control.options) return control.defaultValue.replace(control.type === "text" ? /[\r\n]/g : /\r/g, "");
  return ([...control.options].find((option) => option.defaultSelected) ?? control.options[0])?.value ?? "";
}

function noteInput(control) {
  for (const each of control.type === "radio" ? control.form.querySelectorAll("[type=radio]") : [control]) {
    if (valueOf(each) === defaultOf(each) && !each.validity.badInput) touched.delete(each);
    else touched.add(each);
  }
}

function inputIn(node) {
  if (!(node instanceof Element)) return [];
  return [node, ...node.querySelectorAll(CONTROLS)].filter((control) => touched.has(control));
}

function resetUntouched(root) {
  for (const control of root.querySelectorAll(CONTROLS)) {
    if (touched.has(control) || valueOf(control) === defaultOf(control)) continue;
    control[isCheck(control) ? "checked" : "value"] = defaultOf(control);
  }
}

// The text that an edit began with must stay as long as the edit, or a conflict would go unseen.
function isBaseOfEdit(node) {
  return node.matches("[name^='was.']") && touched.has(node.form.elements.namedItem(node.name.slice(4)));
}

// Matching old elements with new ones

// A form that acts on something else is another form: a focused Bump must not turn into a Stop.
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const parts = ["id", "action", "name", "data-about"].map((name) => node.getAttribute(name));
  if (node.matches("option, button, [type=radio]")) parts.push(node.getAttribute("value"));
  if (node.matches("label")) parts.push(node.querySelector("[name]")?.name);
  return [node.nodeName, ...parts].join();
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  old.querySelector(":scope > .outdated-note")?.remove();
  if (isBaseOfEdit(old) || (touched.has(old) && !old.options)) return;
  // A form stays whole while a field that was typed into is missing, which may be only for a moment.
  if (old.matches("form") && inputIn(old).some(({ name }) => !fresh.elements.namedItem(name))) return;
  const chosen = touched.has(old) && old.selectedOptions[0];
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (isTheScripts(old, name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  updateChildren(old, fresh);
  if (chosen && !chosen.isConnected) old.append(chosen);
  if (chosen) chosen.selected = true;
}

function isTheScripts(node, attribute) {
  if (attribute === "tabindex") return node === document.activeElement;
  return ["open", "aria-busy", "aria-invalid"].includes(attribute);
}

function updateChildren(parent, fresh) {
  const unused = new Map();
  for (const child of [...parent.childNodes].filter((node) => !added.has(node))) {
    const key = keyOf(child);
    if (!unused.has(key)) unused.set(key, []);
    unused.get(key).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [unused.get(keyOf(child))?.shift(), child]);
  for (const gone of [...unused.values()].flat()) {
    if (!inputIn(gone).length) gone.remove();
    else if (!gone.matches(".outdated, [aria-busy], :has([aria-busy])")) keepAsOutdated(gone);
  }
  const pending = new Set(pairs.map(([old]) => old));
  let place = parent.firstChild;
  for (const [old, child] of pairs) {
    // Text is passed over and moved later, so that an element which kept its order stays put.
    const isPassed = (node) => !pending.has(node) || (old instanceof Element && node instanceof Text);
    while (place && isPassed(place)) place = place.nextSibling;
    if (old && old === place) place = place.nextSibling;
    else parent.insertBefore(old ?? child, place);
    if (old) update(old, child);
  }
}

function keepAsOutdated(part) {
  const note = element("p", { className: "outdated-note" });
  note.append(
    "This is out of date. It stays because you were typing in it.",
    element("button", { type: "button", className: "small", textContent: "Dismiss", onclick: () => part.remove() }),
  );
  part.classList.add("outdated");
  part.append(note);
}

// What an update must not disturb. Each function notes how things are, and returns what to do after.

function ignorePointer(nodes) {
  for (const node of nodes) node.animate({ pointerEvents: ["none", "none"] }, SETTLING);
}

// A click that was aimed at one button must not hit another that has taken its place.
function watchButtons() {
  const places = () => [...document.querySelectorAll(BUTTONS)].map((it) => [it, it.getBoundingClientRect()]);
  const before = new Map(places());
  const hasMoved = ([button, now]) => {
    const old = before.get(button);
    return !old || Math.abs(now.x - old.x) > now.width / 3 || Math.abs(now.y - old.y) > now.height / 3;
  };
  return () => ignorePointer(places().filter(hasMoved).map(([button]) => button));
}

// When the focused control goes, the focus moves to what held it, and never to another button.
function watchFocus() {
  const focused = document.activeElement;
  const near = [];
  for (let node = focused; node?.closest("[data-live]"); node = node.parentElement) {
    near.push(node, ...(node.matches("tr, li") ? [node.nextElementSibling, node.previousElementSibling] : []));
  }
  return () => {
    const heir = near.find((node) => node?.isConnected);
    if (!heir || heir === document.activeElement) return;
    if (heir !== focused) heir.tabIndex = -1;
    heir.focus({ preventScroll: true });
  };
}

function toEndOfLog() {
  byId("log")?.scrollTo(0, byId("log").scrollHeight);
}

// A page has only the log's end. While the reader is further up, the earlier lines are kept too.
function watchLog(page) {
  const [log, fresh] = [byId("log"), page.getElementById("log")];
  if (!log || !fresh || log.scrollHeight - log.scrollTop - log.clientHeight < 24) return toEndOfLog;
  const lines = [...log.children].map((line) => line.cloneNode(true));
  const overlap = lines.findIndex((line) => line.id === fresh.firstElementChild.id);
  const gap = { id: `after-${lines.at(-1).id}`, className: "gap", textContent: "Lines are left out here. The plain text has them." };
  if (lines.length >= MAX_LOG_LINES) fresh.replaceChildren(...lines);
  else if (overlap >= 0) fresh.prepend(...lines.slice(0, overlap));
  else fresh.prepend(...lines, Object.assign(page.createElement("p"), gap));
  const top = log.scrollTop;
  return () => log.scrollTo(0, top);
}

function show(page) {
  const afterwards = [watchLog(page), watchFocus(), watchButtons()];
  for (const part of document.querySelectorAll("[data-live]")) {
    update(part, page.getElementById(part.getAttribute("id")));
    resetUntouched(part);
  }
  document.title = page.title;
  for (const restore of afterwards) restore();
}

document.addEventListener("input", ({ target }) => target.form && noteInput(target));

// After Back, a browser fills in what the fields held. A filter must show what has been applied.
addEventListener("pageshow", () =>
  setTimeout(() => {
    for (const control of document.querySelectorAll(CONTROLS)) {
      if (control.closest("[method=post]")) noteInput(control);
    }
    resetUntouched(document);
  }),
);
addEventListener("pagehide", () => {
  for (const control of document.querySelectorAll("form:not([method]) [name]")) touched.delete(control);
});
