// One case: its endings, each system's scores, and the main model's explanation.
const parsedChunks = new Map();

function explanationOf(set, index) {
  const id = `explained-${data.sets.indexOf(set)}-${Math.floor(index / data.explainedChunk)}`;
  if (!parsedChunks.has(id)) parsedChunks.set(id, JSON.parse(byId(id)?.textContent ?? "[]"));
  return parsedChunks.get(id)[index % data.explainedChunk];
}

// Undefined for a system that gave no scores or no answer.
function marginOf(system, index) {
  const scores = system.scores[index], chosen = system.choices[index] - 1;
  return scores && chosen >= 0 ? scores[chosen] - Math.max(...scores.filter((_, place) => place !== chosen)) : undefined;
}

const brief = number => (number === undefined ? "" : String(Number(number.toPrecision(4))));

// By its text, since a case may list the right ending twice. The choice 0 is no answer.
function isRight(set, index, choice) {
  const [, , endings] = set.cases[index];
  return endings[choice - 1] === endings[set.answers[index] - 1];
}

function choiceText(set, system, index) {
  const choice = system.choices[index], shown = `${choice || "nothing"}`;
  return set.answers ? `${shown}, ${isRight(set, index, choice) ? "right" : "wrong"}` : shown;
}

function scoreTable(set, index) {
  const [, , endings] = set.cases[index];
  const titles = ["system", "chose", ...endings.map((_, place) => `score ${place + 1}`), "margin", "rule"];
  const rows = set.systems.map(system => {
    const isWrong = set.answers && !isRight(set, index, system.choices[index]);
    const scores = endings.map((_, place) => brief(system.scores[index]?.[place]));
    return element("tr", [
      element("th", system.name, { scope: "row" }),
      element("td", choiceText(set, system, index), { className: isWrong ? "wrong" : "" }),
      ...[...scores, brief(marginOf(system, index)), system.rule].map(text => element("td", text)),
    ]);
  });
  const head = element("thead", element("tr", titles.map(title => element("th", title, { scope: "col" }))));
  return scrolling(element("table", [head, element("tbody", rows)], { className: "scores" }));
}

function shaded(value, strength) {
  const cell = element("td", value.toFixed(2));
  cell.style.background = `rgba(${strength < 0 ? "194, 87, 26" : "37, 99, 168"}, ${Math.min(Math.abs(strength), 1) / 2})`;
  return cell;
}

// A token is [text, weight, gain, attention on each sentence].
function tokenTable(context, tokens, place) {
  const row = (title, cell) => element("tr", [element("th", title, { scope: "row" }), ...tokens.map(cell)]);
  const rows = [
    row(`Ending ${place + 1}`, ([text]) => element("td", element("b", text.replace("▁", "")))),
    row("token weight", ([, weight]) => shaded(weight, weight - 1)),
    row("gain from the story (nats)", ([, , gain]) => shaded(gain, gain / 4)),
    ...context.map((_, i) => row(`attention on sentence ${i + 1}`, token => shaded(token[3 + i], token[3 + i]))),
  ];
  return scrolling(element("table", rows, { className: "tokens" }));
}

function explanationParts(set, index) {
  const [, context] = set.cases[index], explanation = explanationOf(set, index);
  if (!explanation) return [];
  const title = element("p", "What hlstm makes of each token of the endings:", { className: "aside" });
  return [title, ...explanation.map((tokens, place) => tokenTable(context, tokens, place))];
}

function caseElement(set, index) {
  const [id, context, endings] = set.cases[index];
  const mark = place => (set.answers ? (isRight(set, index, place + 1) ? "Right: " : "Wrong: ") : "");
  const written = set.generated.filter(([, texts]) => index < texts.length);
  const link = `#${new URLSearchParams({ at: "browser", set: set.name, case: id })}`;
  return element("details", [
    element("summary", [context.join(" "), element("small")]),
    element("ol", endings.map((ending, place) => element("li", [element("b", mark(place)), ending]))),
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
