// One case: its endings, each system's scores, and the main model's explanation.
const parsedChunks = new Map();

function explanationOf(set, index) {
  const id = `explained-${data.sets.indexOf(set)}-${Math.floor(index / data.explainedChunk)}`;
  if (!parsedChunks.has(id)) parsedChunks.set(id, JSON.parse(byId(id)?.textContent ?? "[]"));
  return parsedChunks.get(id)[index % data.explainedChunk];
}

// Returns undefined if the system gave no scores or no answer.
function marginOf(system, index) {
  const scores = system.scores[index];
  const chosen = system.choices[index] - 1;
  return scores && chosen >= 0 ? scores[chosen] - Math.max(...scores.filter((_, position) => position !== chosen)) : undefined;
}

const brief = number => (number === undefined ? "" : String(Number(number.toPrecision(4))));

// Compares the endings' text, since a case may list the right ending twice. The choice 0 means no answer.
function isRight(set, index, choice) {
  const [, , endings] = set.cases[index];
  return endings[choice - 1] === endings[set.answers[index] - 1];
}

function choiceText(set, system, index) {
  const choice = system.choices[index];
  const shown = `${choice || "nothing"}`;
  return set.answers ? `${shown}, ${isRight(set, index, choice) ? "right" : "wrong"}` : shown;
}

function scoreTable(set, index) {
  const [, , endings] = set.cases[index];
  const titles = ["system", "chose", ...endings.map((_, position) => `score ${position + 1}`), "margin", "rule"];
  const rows = set.systems.map(system => {
    const isWrong = set.answers && !isRight(set, index, system.choices[index]);
    const scores = endings.map((_, position) => brief(system.scores[index]?.[position]));
    return element("tr", [
      element("th", system.name, { scope: "row" }),
      element("td", choiceText(set, system, index), { className: isWrong ? "wrong" : "" }),
      ...[...scores, brief(marginOf(system, index)), system.rule].map(text => element("td", text)),
    ]);
  });
  const head = element("thead", element("tr", titles.map(title => element("th", title, { scope: "col" }))));
  return scrolling(element("table", [head, element("tbody", rows)], { className: "scores" }));
}

function shaded(text, strength, tag = "td") {
  const cell = element(tag, text);
  cell.style.background = `rgba(${strength < 0 ? "194, 87, 26" : "37, 99, 168"}, ${Math.min(Math.abs(strength), 1) / 2})`;
  return cell;
}

const total = numbers => numbers.reduce((sum, number) => sum + number, 0);

// A gain of this many nats gets the deepest shade.
const STRONGEST_GAIN = 4;

function wordTable(context, wordRows, position) {
  const words = wordRows.map(([text, weight, gain, ...attention]) => ({ text, weight, gain, attention }));
  const sum = total(words.map(word => word.gain));
  const row = (title, last, cell) => element("tr", [element("th", title, { scope: "row" }), ...words.map(cell), element("td", last)]);
  const rows = [
    row(`Ending ${position + 1}`, element("b", "score"), word => element("td", element("b", word.text))),
    row("gain from the story", element("b", sum.toFixed(2), { className: "total" }), word => shaded(word.gain.toFixed(2), word.gain / STRONGEST_GAIN)),
    row("weight in training", "", word => shaded(word.weight.toFixed(2), word.weight - 1)),
    ...context.map((_, i) => row(`attention on sentence ${i + 1}`, "", word => shaded(word.attention[i].toFixed(2), word.attention[i]))),
  ];
  return scrolling(element("table", rows, { className: "tokens" }));
}

function explanationParts(set, index) {
  const [, context] = set.cases[index];
  const explanation = explanationOf(set, index);
  if (!explanation) return [];
  const key = element("p", [
    "How the main model, hlstm, scores each ending. A word's gain is how much the story raises its log-probability, in nats. The gains add up to the pmi score. The story makes a word ",
    shaded("more likely (blue)", 0.8, "span"), " or ", shaded("less likely (orange)", -0.8, "span"),
    ", and a deeper shade is a stronger effect. \"Weight in training\" is how much the word would count in the training loss: blue is above the average weight of 1, and orange is below. Weights and attention are not part of the score.",
  ], { className: "aside key" });
  return [key, ...explanation.map((wordRows, position) => wordTable(context, wordRows, position))];
}

function caseElement(set, index) {
  const [id, context, endings] = set.cases[index];
  const mark = position => (set.answers ? (isRight(set, index, position + 1) ? "Right: " : "Wrong: ") : "");
  const written = set.generated.filter(([, texts]) => index < texts.length);
  const text = words => element("span", words, { className: "text" });
  const link = `#${new URLSearchParams({ at: "browser", set: set.name, case: id })}`;
  return element("details", [
    element("summary", [text(context.join(" ")), element("span", [], { className: "matched aside" }), element("small")]),
    element("ol", endings.map((ending, position) => element("li", [element("b", mark(position)), text(ending)]))),
    scoreTable(set, index),
    ...explanationParts(set, index),
    element("ul", written.map(([name, texts]) => element("li", `${name} writes: ${texts[index]}`))),
    element("p", element("a", `Link to case ${id}`, { href: link })),
  ]);
}

// The line under a closed case's story.
function caseOutline(set, index, systems) {
  const choices = systems.map(system => {
    const margin = marginOf(system, index);
    return `${system.name} chose ${choiceText(set, system, index)}${margin === undefined ? "" : `, margin ${brief(margin)}`}`;
  });
  return [`Case ${set.cases[index][0]}`, ...choices].join(" · ");
}
