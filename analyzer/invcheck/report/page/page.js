"use strict";

// A stepper is a list of tabs: one frame shows, and the arrow keys move through them.
for (const stepper of document.querySelectorAll(".stepper")) {
  const tabs = [...stepper.querySelectorAll("[role=tab]")];
  const frames = stepper.querySelectorAll(".frame");
  const select = (chosen) =>
    tabs.forEach((tab, index) => {
      tab.setAttribute("aria-selected", index === chosen);
      tab.tabIndex = index === chosen ? 0 : -1;
      frames[index].hidden = index !== chosen;
    });
  tabs.forEach((tab, index) => {
    tab.addEventListener("click", () => select(index));
    tab.addEventListener("keydown", (event) => {
      const next = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: tabs.length - 1 }[event.key];
      if (tabs[next] && !event.altKey) {
        event.preventDefault();
        select(next);
        tabs[next].focus();
      }
    });
  });
  select(0);
}

// Text to carry elsewhere gets a button. A page that is opened from a file may have no clipboard API.
for (const block of document.querySelectorAll(".copy")) {
  const button = Object.assign(document.createElement("button"), { textContent: "Copy" });
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(block.querySelector("pre"));
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  block.append(button);
}

// A picture fits the screen, and a click shows it at its own size.
for (const picture of document.querySelectorAll(".picture")) {
  picture.addEventListener("click", () => picture.classList.toggle("whole"));
}

const entries = [...document.querySelectorAll(".entry")];
const filter = document.getElementById("filter");

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const each of entries) each.hidden = !words.every((word) => each.dataset.words.includes(word));
  for (const group of document.querySelectorAll(".group")) {
    group.hidden = !group.querySelector(".entry:not([hidden])");
  }
  const shown = entries.filter((each) => !each.hidden).length;
  document.getElementById("matches").value = `${shown} of ${entries.length}`;
}

// A link to an entry opens it, even if the filter hides it.
function reveal(hash) {
  const target = entries.find((each) => `#${each.id}` === hash);
  if (!target) return;
  if (target.hidden) {
    filter.value = "";
    applyFilter();
  }
  target.open = true;
  target.querySelector("summary").focus();
  target.scrollIntoView();
}

// The address names the entry that the reader last opened, so that it can be shared.
for (const entry of entries) {
  entry.querySelector("summary").addEventListener("click", () => {
    if (!entry.open) history.replaceState(null, "", `#${entry.id}`);
    else if (location.hash === `#${entry.id}`) history.replaceState(null, "", location.pathname);
  });
}

if (filter) {
  if (!entries.some((each) => `#${each.id}` === location.hash)) entries[0].open = true;
  applyFilter();
  filter.addEventListener("input", applyFilter);
  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== filter) {
      event.preventDefault();
      filter.focus();
    }
  });
}

reveal(location.hash);
addEventListener("hashchange", () => reveal(location.hash));
addEventListener("click", (event) => {
  if (event.target.matches(".links a") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault(); // The browser's own jump would take the focus away again.
    history.pushState(null, "", event.target.hash);
    reveal(event.target.hash);
  }
});
