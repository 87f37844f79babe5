// The list of cases: its search, filters and orders.
const PAGE = 20;
// A filter's test gets one case: see `matching`.
const FILTERS = [
  { name: "", text: "all cases", test: () => true },
  { name: "wrong", text: "where the system is wrong", needsAnswers: true, test: ({ choice, isCorrect }) => !isCorrect(choice) },
  { name: "right", text: "where the system is right", needsAnswers: true, test: ({ choice, isCorrect }) => isCorrect(choice) },
  { name: "disagree", text: "where the two systems disagree", needsOther: true, test: ({ choice, otherChoice }) => choice !== otherChoice },
  {
    name: "only", text: "where the system is right and the other wrong", needsAnswers: true, needsOther: true,
    test: ({ choice, otherChoice, isCorrect }) => isCorrect(choice) && !isCorrect(otherChoice),
  },
  {
    name: "other-only", text: "where the system is wrong and the other right", needsAnswers: true, needsOther: true,
    test: ({ choice, otherChoice, isCorrect }) => !isCorrect(choice) && isCorrect(otherChoice),
  },
  { name: "none", text: "where every system is wrong", needsAnswers: true, test: ({ allChoices, isCorrect }) => !allChoices().some(isCorrect) },
  {
    name: "some-endings", text: "where only some endings match the search", needsSearch: true,
    test: ({ endings, terms }) => new Set(endings.map(ending => hasTerms(searchable(ending), terms))).size > 1,
  },
];
const ORDERS = [
  { name: "", text: "as in the file" },
  { name: "narrowest", text: "smallest margin first", sign: 1 },
  { name: "widest", text: "largest margin first", sign: -1 },
];
// The number of cases shown, by list.
const shownCounts = new Map();
// Elements are reused, so that an open case stays open.
const caseElements = new Map();
let listKey;

// Splits text like `words_of` in model/tokenizer.py, so that every giveaway word of an audit can be found:
// "didn't!" is "did", "n't" and "!".
const LETTER = String.raw`[\p{L}\p{M}\p{N}_]`;
const SUFFIX = `(?:n['’]t|['’](?:s|m|d|re|ve|ll))(?!${LETTER})`;
const TOKEN = new RegExp(String.raw`${LETTER}+?(?=n['’]t(?!${LETTER}))|${SUFFIX}|${LETTER}+|\S`, "giu");
const HAS_LETTER = new RegExp(LETTER, "u");

const isWord = token => HAS_LETTER.test(token);
const folded = text => text.normalize("NFKC").toLowerCase().replaceAll("’", "'");
const tokensOf = text => folded(text).match(TOKEN) ?? [];
// The spaces on both sides let only whole tokens match.
const spaced = tokens => ` ${tokens.join(" ")} `;

function searchable(text) {
  const tokens = tokensOf(text);
  return { withPunctuation: spaced(tokens), wordsOnly: spaced(tokens.filter(isWord)) };
}

// A term is the tokens of one word or one "quoted phrase".
function termsOf(query) {
  const unquoted = (query.match(/"[^"]+"|\S+/g) ?? []).map(term => term.replace(/^"(.+?)"?$/, "$1"));
  return unquoted.map(tokensOf).filter(term => term.length);
}

// A term with no punctuation ignores the text's punctuation, so "well known" finds "well-known".
function hasTerms({ withPunctuation, wordsOnly }, terms) {
  return terms.every(term => (term.every(isWord) ? wordsOnly : withPunctuation).includes(spaced(term)));
}

// Returns the start and end offsets of each occurrence of a term in the text.
function occurrences(text, term) {
  const ignoresPunctuation = term.every(isWord);
  const tokens = [...text.matchAll(TOKEN)].filter(([token]) => !ignoresPunctuation || isWord(token));
  return tokens.flatMap((first, position) => {
    const isMatch = term.every((token, offset) => folded(tokens[position + offset]?.[0] ?? "") === token);
    if (!isMatch) return [];
    const last = tokens[position + term.length - 1];
    return [{ start: first.index, end: last.index + last[0].length }];
  });
}

// Returns the text as nodes, with the search terms highlighted.
function marked(text) {
  const spans = termsOf(state.search ?? "").flatMap(term => occurrences(text, term));
  const nodes = [];
  let done = 0;
  for (const { start, end } of spans.sort((first, second) => first.start - second.start)) {
    if (start < done) continue;
    nodes.push(text.slice(done, start), element("mark", text.slice(start, end)));
    done = end;
  }
  return [...nodes, text.slice(done)];
}

// Every term must occur. If the query is a case's id, only that case matches.
function searched(set, indices, query) {
  if (!query) return indices;
  const withId = indices.filter(index => set.cases[index][0].toLowerCase() === query.toLowerCase());
  if (withId.length) return withId;
  const terms = termsOf(query);
  set.searchable ??= set.cases.map(([, ...texts]) => searchable(texts.flat().join(" ")));
  return terms.length ? indices.filter(index => hasTerms(set.searchable[index], terms)) : [];
}

// Returns what the URL selects. A choice that this set does not offer falls back to the default.
function chosenList() {
  const set = named(data.sets, state.set);
  const system = named(set.systems, state.system);
  const others = set.systems.filter(each => each !== system);
  const filters = FILTERS.filter(({ needsAnswers, needsOther, needsSearch }) =>
    (set.answers || !needsAnswers) && (others.length || !needsOther) && (state.search?.trim() || !needsSearch));
  const filter = named(system ? filters : FILTERS.slice(0, 1), state.filter);
  const orders = system?.scores.some(Boolean) ? ORDERS : ORDERS.slice(0, 1);
  const order = named(orders, state.sort);
  const lists = [{ name: "", indices: [...set.cases.keys()] }, ...set.lists];
  return { set, lists, list: named(lists, state.list), system, others, other: named(others, state.other), filters, filter, orders, order };
}

function matching({ set, list, system, other, filter, order }) {
  if (state.case) return [...set.cases.keys()].filter(index => set.cases[index][0] === state.case);
  const query = (state.search ?? "").trim();
  const terms = termsOf(query);
  const matches = searched(set, list.indices, query).filter(index => filter.test({
    choice: system?.choices[index],
    otherChoice: other?.choices[index],
    allChoices: () => set.systems.map(each => each.choices[index]),
    isCorrect: choice => isRight(set, index, choice),
    endings: set.cases[index][2],
    terms,
  }));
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
  const details = caseElements.get(key);
  const outlined = [system, (filter.needsOther || state.other) && other].filter(Boolean);
  details.querySelector("summary small").textContent = caseOutline(set, index, outlined);
  for (const text of details.querySelectorAll(".text")) text.replaceChildren(...marked(text.textContent));
  // A match in an ending would be hidden in a closed case.
  const hidden = [...details.querySelectorAll("li .text")].filter(text => text.querySelector("mark"));
  details.querySelector("summary .matched").replaceChildren(...hidden.flatMap(text => [" … ", ...marked(text.textContent)]));
  details.open ||= Boolean(state.case);
  return details;
}

function showCases() {
  const list = chosenList();
  const matches = matching(list);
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
// Choosing the other system keeps the reader's filter. With no filter, it shows where the two systems disagree.
byId("other").onchange = () => choose({
  at: "browser", case: "", other: byId("other").value, filter: chosenList().filter.name || "disagree",
});
// Continuous typing adds only one entry to the browser's history.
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
