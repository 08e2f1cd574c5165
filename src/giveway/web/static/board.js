// The form for a new task offers the flows of the project that is chosen in it.
"use strict";

document.addEventListener("change", ({ target }) => {
  if (!target.matches("#new-task [name=project]")) return;
  const flow = target.form.elements.namedItem("flow");
  flow.value = "";
  touched.delete(flow);
  // The choice goes into the address, so that every later update brings the same flows.
  const address = new URL(location);
  address.searchParams.set("add_to", target.value);
  history.replaceState(null, "", address);
  loadNow();
});
