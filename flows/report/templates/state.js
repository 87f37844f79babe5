// The reader's choices are stored in the URL fragment, so that every view has a link and the Back button works.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = id => document.getElementById(id);
let state = {};
const views = [];

// All user-supplied text enters the page through this function, as text nodes, so it is never parsed as HTML.
function element(tag, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...[children].flat());
  return made;
}

function scrolling(content) {
  return element("div", content, { className: "scroll", tabIndex: 0 });
}

const grouped = number => number.toLocaleString("en", { maximumFractionDigits: 1 });
const named = (items, name, fallback = 0) => items.find(item => item.name === name) ?? items[fallback] ?? items[0];

// Options are [value, text]. A menu with nothing to choose is hidden.
function offer(select, options, chosen) {
  const listed = JSON.stringify(options);
  if (select.dataset.listed !== listed) select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.dataset.listed = listed;
  select.value = chosen;
  select.parentElement.hidden = options.length < 2;
}

function offerNames(select, items, chosen) {
  offer(select, items.map(({ name }) => [name, name]), chosen?.name);
}

// `at` is the section that a link to this address scrolls to.
function addressOf(changes) {
  return `#${new URLSearchParams(Object.entries({ ...state, ...changes }).filter(([, value]) => value))}`;
}

function choose(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"]({ isSeen: true }, "", addressOf(changes));
  readAddress();
}

// A fragment with no "=" names a section, and keeps the earlier choices.
function readAddress() {
  const isSection = location.hash && !location.hash.includes("=");
  state = isSection ? (history.state?.chosen ?? state) : Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  views.forEach(show => show());
  // The browser itself restores the scroll position of a URL that was visited before.
  if (!isSection && !history.state?.isSeen) byId(state.at)?.scrollIntoView();
  history.replaceState({ isSeen: true, chosen: state }, "");
}

function followAddress() {
  for (const link of document.querySelectorAll("nav a")) {
    link.onclick = event => {
      const heading = Object.assign(byId(link.hash.slice(1)), { tabIndex: -1 });
      event.preventDefault();
      choose({ at: heading.id });
      heading.focus({ preventScroll: true });
      heading.scrollIntoView();
    };
  }
  // The browser ignores a link to the current URL, so the page handles its own links.
  addEventListener("click", event => {
    const link = event.target.closest('a[href^="#"][href*="="]');
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState(null, "", link.getAttribute("href"));
    readAddress();
  });
  addEventListener("popstate", readAddress);
  readAddress();
}
