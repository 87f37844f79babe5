// The list of cases: its search, filters and orders.
const PAGE = 20;
// A test is given a case's choices by the system and by the other, what marks a choice, and every system's choices.
const FILTERS = [
  { name: "", text: "all cases", test: () => true },
  { name: "wrong", text: "where it is wrong", needsAnswers: true, test: (own, _, right) => !right(own) },
  { name: "right", text: "where it is right", needsAnswers: true, test: (own, _, right) => right(own) },
  { name: "disagree", text: "where the two disagree", needsOther: true, test: (own, other) => own !== other },
  {
    name: "only", text: "where it is right and the other wrong", needsAnswers: true, needsOther: true,
    test: (own, other, right) => right(own) && !right(other),
  },
  {
    name: "other-only", text: "where it is wrong and the other right", needsAnswers: true, needsOther: true,
    test: (own, other, right) => !right(own) && right(other),
  },
  { name: "none", text: "where every system is wrong", needsAnswers: true, test: (_, __, right, all) => !all().some(right) },
];
const ORDERS = [
  { name: "", text: "as in the file" },
  { name: "narrowest", text: "its narrowest margin first", sign: 1 },
  { name: "widest", text: "its widest margin first", sign: -1 },
];
// By list, how many of its cases are shown. Cases keep their elements, so one that is open stays open.
const shownCounts = new Map(), caseElements = new Map();
let listKey;

const WORD = /[\p{L}\p{M}\p{N}]+/gu;

// Between spaces, so that only whole words match.
function wordsOf(text) {
  return ` ${(text.normalize("NFKC").toLowerCase().match(WORD) ?? []).join(" ")} `;
}

const termsOf = query => (query.match(/"[^"]+"|\S+/g) ?? []).map(wordsOf).filter(term => term.trim());

// The text's nodes, with the words and phrases of the search marked.
function marked(text) {
  const terms = termsOf(state.search ?? "").map(term => term.trim().split(" "));
  const words = [...text.matchAll(WORD)], plain = words.map(([word]) => wordsOf(word).trim()), nodes = [];
  let done = 0;
  words.forEach(({ index }, place) => {
    const term = index >= done && terms.find(each => each.every((word, offset) => plain[place + offset] === word));
    if (!term) return;
    const last = words[place + term.length - 1], end = last.index + last[0].length;
    nodes.push(text.slice(done, index), element("mark", text.slice(index, end)));
    done = end;
  });
  return [...nodes, text.slice(done)];
}

// Each word or "quoted phrase" must occur. A case whose id is just the query is the only match.
function searched(set, indices, query) {
  const withId = indices.filter(index => set.cases[index][0].toLowerCase() === query.toLowerCase());
  if (!query || withId.length) return query ? withId : indices;
  const terms = termsOf(query);
  set.words ??= set.cases.map(([, ...texts]) => wordsOf(texts.flat().join(" ")));
  return terms.length ? indices.filter(index => terms.every(term => set.words[index].includes(term))) : [];
}

// What the address asks for, of what this set has.
function chosenList() {
  const set = named(data.sets, state.set), system = named(set.systems, state.system);
  const others = set.systems.filter(each => each !== system);
  const filters = FILTERS.filter(each => (set.answers || !each.needsAnswers) && (others.length || !each.needsOther));
  const orders = system?.scores.some(Boolean) ? ORDERS : ORDERS.slice(0, 1);
  const filter = named(system ? filters : FILTERS.slice(0, 1), state.filter), order = named(orders, state.sort);
  const lists = [{ name: "", places: [...set.cases.keys()] }, ...set.lists];
  return { set, lists, list: named(lists, state.list), system, others, other: named(others, state.other), filters, filter, orders, order };
}

function matching({ set, list, system, other, filter, order }) {
  if (state.case) return [...set.cases.keys()].filter(index => set.cases[index][0] === state.case);
  const matches = searched(set, list.places, (state.search ?? "").trim()).filter(index => {
    const everyChoice = () => set.systems.map(each => each.choices[index]);
    return filter.test(system?.choices[index], other?.choices[index], choice => isRight(set, index, choice), everyChoice);
  });
  if (!order.sign) return matches;
  const margins = new Map(matches.map(index => [index, order.sign * (marginOf(system, index) ?? 0)]));
  return matches.sort((first, second) => margins.get(first) - margins.get(second));
}

function showControls({ set, lists, list, system, others, other, filters, filter, orders, order }) {
  offerNames(byId("set"), data.sets, set);
  offer(byId("list"), lists.map(({ name }) => [name, name || "the whole set"]), list.name);
  offerNames(byId("system"), set.systems, system);
  offerNames(byId("other"), others, other);
  offer(byId("filter"), filters.map(({ name, text }) => [name, text]), filter.name);
  offer(byId("sort"), orders.map(({ name, text }) => [name, text]), order.name);
  if (byId("search").value !== (state.search ?? "")) byId("search").value = state.search ?? "";
  byId("filter-link").href = addressOf({ at: "browser", case: "" });
  byId("filter-link").textContent = state.case ? "Show all cases" : "Link to this list";
}

function shownCase({ set, system, other, filter }, index) {
  const key = JSON.stringify([set.name, index]);
  if (!caseElements.has(key)) caseElements.set(key, caseElement(set, index));
  const details = caseElements.get(key), outlined = [system, filter.needsOther && other].filter(Boolean);
  details.querySelector("summary small").textContent = caseOutline(set, index, outlined);
  for (const text of details.querySelectorAll(".text")) text.replaceChildren(...marked(text.textContent));
  // A match in an ending would be hidden in a closed case.
  const hidden = [...details.querySelectorAll("li .text")].filter(text => text.querySelector("mark"));
  details.querySelector("summary .matched").replaceChildren(...hidden.flatMap(text => [" … ", ...marked(text.textContent)]));
  details.open ||= Boolean(state.case);
  return details;
}

function showCases() {
  const list = chosenList(), matches = matching(list);
  listKey = JSON.stringify(["set", "list", "search", "system", "filter", "other", "sort", "case"].map(name => state[name] ?? ""));
  const count = shownCounts.get(listKey) ?? PAGE;
  showControls(list);
  byId("cases").replaceChildren(...matches.slice(0, count).map(index => shownCase(list, index)));
  byId("found").textContent = `${grouped(matches.length)} of ${grouped(list.set.cases.length)} cases`;
  byId("more").hidden = matches.length <= count;
}

for (const id of ["set", "list", "system", "filter", "sort"]) {
  byId(id).onchange = () => choose({ at: "browser", case: "", [id]: byId(id).value });
}
// To name another system is to ask how the two differ.
byId("other").onchange = () => choose({
  at: "browser", case: "", other: byId("other").value, filter: chosenList().filter.needsOther ? state.filter : "disagree",
});
// One spell of typing is one step for Back.
let isTyping = false;
byId("search").oninput = () => {
  choose({ at: "browser", case: "", search: byId("search").value }, { replace: isTyping });
  isTyping = true;
};
byId("search").onblur = () => { isTyping = false; };
addEventListener("popstate", byId("search").onblur);
byId("more").onclick = () => {
  const count = byId("cases").children.length;
  shownCounts.set(listKey, count + PAGE);
  showCases();
  byId("cases").children[count].querySelector("summary").focus();
};
views.push(showCases);
