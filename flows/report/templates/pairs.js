// The paired test of any two systems. The statistics are computed when the page is rendered.
const points = share => (100 * share).toFixed(1);
const signed = share => `${share < 0 ? "" : "+"}${points(share)}`;
const pValue = p => (p < 0.001 ? "< 0.001" : `= ${p.toFixed(3)}`);

function comparisonOf(set, a, b) {
  const stored = set.comparisons.find(pair => [pair.a, pair.b].includes(a) && [pair.a, pair.b].includes(b));
  if (stored.a === a) return stored;
  const { difference, ci_low, ci_high, only_a, only_b } = stored;
  return { ...stored, a, b, difference: -difference, ci_low: -ci_high, ci_high: -ci_low, only_a: only_b, only_b: only_a };
}

function verdictOf(pair) {
  if (pair.p < data.level) return [element("b", "Significant: "), `${pair.difference > 0 ? pair.a : pair.b} is better.`];
  const sensitivity = pair.detectable
    ? `The minimum detectable difference is ${points(pair.detectable)} points, at ${100 * data.power}% power.`
    : "There are too few cases to detect any difference.";
  return [element("b", "Not significant. "), sensitivity];
}

function pairParagraphs(set, a, b) {
  if (!set.answers) return [element("p", "This set has no answers.")];
  if (a === b) return [element("p", set.systems.length > 1 ? "Choose two different systems." : "There is only one system.")];
  const pair = comparisonOf(set, a.name, b.name);
  const onlyRight = (right, wrong, count) => element("a", `${right.name} is right and ${wrong.name} wrong on ${grouped(count)}`, {
    href: addressOf({ at: "browser", set: set.name, system: right.name, other: wrong.name, filter: "only", list: "", search: "", case: "" }),
  });
  return [
    element("p", [
      `${a.name} scores ${points(a.accuracy)}% (scoring rule: ${a.rule})${a.overlap} and `,
      `${b.name} ${points(b.accuracy)}% (${b.rule})${b.overlap}: a difference of `,
      element("b", `${signed(pair.difference)} points`),
      ` (95% interval ${signed(pair.ci_low)} to ${signed(pair.ci_high)}).`,
    ]),
    element("p", [...verdictOf(pair), ` Corrected p ${pValue(pair.p)}; uncorrected, p ${pValue(pair.p_uncorrected)}.`]),
    element("p", [
      `Of ${grouped(set.cases.length)} cases, `, onlyRight(a, b, pair.only_a), "; ", onlyRight(b, a, pair.only_b),
      Math.max(a.seeds, b.seeds) > 1 ? ", as a mean over seeds." : ".",
    ]),
  ];
}

function showPair() {
  const set = named(data.sets, state["pair-set"]);
  const bestFirst = [...set.systems].sort((first, second) => second.accuracy - first.accuracy);
  const a = named(bestFirst, state["pair-a"]);
  const b = named(bestFirst, state["pair-b"], a === bestFirst[0] ? 1 : 0);
  offerNames(byId("pair-set"), data.sets, set);
  offerNames(byId("pair-a"), set.systems, a);
  offerNames(byId("pair-b"), set.systems, b);
  byId("pair").replaceChildren(...pairParagraphs(set, a, b));
}

// All three menus are stored in the URL, so that changing one never changes another.
for (const id of ["pair-set", "pair-a", "pair-b"]) {
  byId(id).onchange = () => choose({
    at: "pairs", "pair-set": byId("pair-set").value, "pair-a": byId("pair-a").value, "pair-b": byId("pair-b").value,
  });
}
views.push(showPair);
