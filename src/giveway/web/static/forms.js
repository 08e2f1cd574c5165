// Sending forms without leaving the page, so that one intent is one action and no input is lost.
"use strict";

const NOTICE_DURATION = 7000; // ms
const NO_ANSWER = "The server did not answer. You can send this again: it will not happen twice.";
const IGNORED = "That click did nothing, because the page had just changed. Click again if you still mean it.";

const sleep = (length) => new Promise((resume) => setTimeout(resume, length));

function notify(text, { address, isProblem } = {}) {
  const notice = element("p", { textContent: text, className: isProblem ? "problem" : "" });
  if (address && /^[^?]*\/(runs|tasks|flows)\/\d+$/.test(address) && address !== location.pathname) {
    notice.append(element("a", { href: address, textContent: "Open" }));
  }
  byId("notices").replaceChildren(notice);
  setTimeout(() => notice.remove(), isProblem ? 2 * NOTICE_DURATION : NOTICE_DURATION);
}

async function confirmed(question, verb) {
  const dialog = byId("confirm");
  byId("confirm-question").textContent = question;
  byId("confirm-yes").textContent = verb;
  // Two buttons that both say "Cancel" could not be told apart.
  dialog.querySelector("[autofocus]").textContent = verb.startsWith("Cancel") ? "Go back" : "Cancel";
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resume) => (dialog.onclose = resume));
  return dialog.returnValue === "yes";
}

// The server carries out a form once for each mark, so one whose fate is unknown keeps its mark.
const unanswered = new Map();

async function post(address, fields) {
  const body = new URLSearchParams(fields);
  body.delete("confirmed");
  const content = `${address}?${body}`;
  if (!unanswered.has(content)) unanswered.set(content, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  body.set("once", unanswered.get(content));
  if (fields.has("confirmed")) body.set("confirmed", fields.get("confirmed"));
  // A form that an update has passed over may hold the proof of an earlier session.
  body.set("csrf", document.querySelector("[name=csrf]").value);
  try {
    const response = await fetch(address, { method: "POST", body, headers: { Accept: "application/json" } });
    const outcome = await response.json();
    if (response.status < 500) unanswered.delete(content);
    return response.ok || outcome.detail ? outcome : { detail: NO_ANSWER }; // A proxy may answer too.
  } catch {
    return { detail: NO_ANSWER };
  }
}

// Returns the server's reply, or nothing if the person has declined a question.
async function askAndPost(form, button) {
  const [address, fields] = [form.getAttribute("action") ?? location.href, new FormData(form, button)];
  const question = fields.get("confirm");
  for (const name of ["confirm", "csrf", "once"]) fields.delete(name);
  if (question && !(await confirmed(question, button.textContent))) return;
  let outcome;
  while ((outcome = await post(address, fields)).verb) {
    if (!(await confirmed(outcome.detail, outcome.verb))) return;
    fields.set("confirmed", outcome.amended.confirmed);
  }
  return outcome;
}

function clearProblem(form) {
  form.querySelector(".problem")?.remove();
  form.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
}

function showProblem(form, { detail, field, amended }) {
  for (const [name, text] of Object.entries(amended ?? {})) form.elements.namedItem(name).value = text;
  if (form.matches(".act") || !form.isConnected) return notify(detail, { isProblem: true });
  const problem = element("p", { className: "problem", role: "alert", textContent: detail });
  const control = field && [...form.querySelectorAll(CONTROLS)].find(({ name }) => name === field);
  (control?.closest(".field") ?? form).append(problem);
  for (const folded of form.querySelectorAll("details")) folded.open ||= folded.contains(control || null);
  control?.setAttribute("aria-invalid", "true");
  control?.focus();
  problem.scrollIntoView({ block: "nearest" });
}

// What was typed while the form was on its way has not been sent, and stays.
function forgetSent(form, sent) {
  for (const [control, value] of sent) {
    if (valueOf(control) === value) touched.delete(control);
    const base = form.elements.namedItem(`was.${control.name}`);
    if (base) base.value = value;
  }
}

async function send(form, button) {
  const sent = inputIn(form).map((control) => [control, valueOf(control)]);
  clearProblem(form);
  const outcome = await askAndPost(form, button);
  if (!outcome) return;
  if (outcome.detail) {
    if (outcome.detail !== NO_ANSWER) await loadNow();
    showProblem(form, outcome);
  } else if (outcome.go) {
    if (form.matches("#signin, #signout")) sessions.postMessage("changed");
    // After signing in, the address is already that of the page that was asked for.
    if (form.matches("#signin") && !location.pathname.endsWith("/signin")) location.reload();
    else location.assign(outcome.address);
    await new Promise((resume) => addEventListener("pageshow", resume, { once: true }));
  } else {
    forgetSent(form, sent);
    notify(outcome.said, outcome);
    await loadNow();
  }
}

let lastSubmit = 0;

// A form is busy until the page shows what came of it. It then stays so for as long as a double
// click takes, unless new input shows a new intent.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  lastSubmit = performance.now();
  ignorePointer([byId("main")]);
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  byId("ignored")?.remove();
  try {
    await send(form, event.submitter);
    const typing = new Promise((resume) => form.addEventListener("input", resume, { once: true }));
    await Promise.race([typing, sleep(lastSubmit + SETTLING - performance.now())]);
  } finally {
    form.removeAttribute("aria-busy");
  }
});

// A press on a control that ignores the pointer is explained, unless it is half of a double click.
function explainIgnored({ clientX: x, clientY: y, button, detail }) {
  if (button !== 0 || detail > 1 || byId("confirm").open || byId("ignored")) return;
  const isIgnoring = (control) => {
    const { left, right, top, bottom } = control.getBoundingClientRect();
    const isHit = left <= x && x < right && top <= y && y < bottom;
    return isHit && control.checkVisibility() && getComputedStyle(control).pointerEvents === "none";
  };
  if (![...document.querySelectorAll("main :is(button, a, summary)")].some(isIgnoring)) return;
  const notice = element("p", { id: "ignored", textContent: IGNORED });
  byId("notices").append(notice); // What the last action has said stays.
  setTimeout(() => notice.remove(), NOTICE_DURATION);
}

for (const type of ["mousedown", "mouseup"]) document.addEventListener(type, explainIgnored);

// A key that is held down is one press.
document.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.matches("button, input")) event.preventDefault();
});

// Each arrow key changes a choice, so a filter that is set by keyboard waits for its button.
let keyedChoice;
document.addEventListener("keydown", ({ target }) => (keyedChoice = target));
document.addEventListener("pointerdown", () => (keyedChoice = null));
document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-filters] select") && target !== keyedChoice) target.form.requestSubmit();
});
