// Users' text enters the page only as text nodes and attribute values, never as markup.
const figures = JSON.parse(document.getElementById("figures").textContent);
const {ids, counts, errors, transactions, trend} = figures;
const names = figures.names ?? ids;
const [atLeast, atMost] = figures.rough ? ["at least ", "at most "] : ["", ""];
const CHOICES = matchMedia("(min-width: 801px)").matches ? 20 : 6, UNFOLDED_ROWS = 20;
const $ = selector => document.querySelector(selector);

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const number = (value, digits = 0) =>
  value.toLocaleString("en", {minimumFractionDigits: digits, maximumFractionDigits: digits});
const row = (...cells) => element("tr", {}, ...cells.map(cell => element("td", {}, ...[cell].flat())));
const bar = (size, kind) => element("span", {class: `bar ${kind}`, style: `--size: ${size}`});
const most = item => Math.min(counts[item] + errors[item], transactions);
const range = (item, format) => [...new Set([counts[item], most(item)])].map(each => format(each)).join(" to ");

// As `_share` in report.py.
function share(value) {
  const nearest = Math.min(value, 1 - value);
  const digits = nearest > 0 ? Math.max(1, (value < 0.5) - Math.floor(Math.log10(100 * nearest))) : 0;
  return `${number(100 * value, digits)}%`;
}

function label(item) {
  const id = element("small", {}, element("bdi", {}, ids[item]));
  return [element("bdi", {}, names[item]), ...(ids[item] === names[item] ? [] : [" ", id])];
}

// Of entries that each have some names: those with the very name that was typed, or else those with
// one name that holds all of it. So "status=50" does not bring "status=500" if it exists itself.
function search(typed, entries, namesOf) {
  const plain = text => text.normalize().toLowerCase().replace(/\s+/g, " ").trim();
  const sought = plain([...typed].slice(0, figures.nameLength).join(""));  // names are cut there
  const having = test => entries.filter(entry => namesOf(entry).some(name => test(plain(name))));
  const whole = having(name => name === sought);
  const isWhole = whole.length > 0 || [...ids, ...names].some(name => plain(name) === sought);
  return [isWhole ? whole : having(name => name.includes(sought)), isWhole];
}

let picked = figures.first;

function listChoices() {
  const typed = $("#pick input").value.trim();
  const [found, isWhole] = search(typed, [...ids.keys()], item => [ids[item], names[item]]);
  const shown = found.slice(0, typed ? 200 : CHOICES);
  const rest = shown.length < found.length ? ` These are the ${shown.length} commonest.` : "";
  $("#pick [role=status]").textContent =
    !found.length ? `Nothing matches “${typed}” among the ${number(ids.length)} items of this page.`
    : !typed ? `${number(found.length)} items, with their transactions.${rest}`
    : `${isWhole ? "Items with this name" : "No item has just this name. Names that contain it"}: `
      + `${number(found.length)}.${rest}`;
  $("#pick ul").replaceChildren(...shown.map(item => element("li", {}, element(
    "a", {href: `#item-${item}`, ...(item === picked && {"aria-current": true})},
    element("span", {}, ...label(item)), element("small", {}, range(item, number)),
  ))));
}

function showCompanions(item) {
  const listed = figures.companions[item], found = figures.found[item];
  $("#companions table").hidden = !found;
  $("#companions tbody").replaceChildren(...listed.map(([other, both]) => {
    const rate = both / most(item), usual = most(other) / transactions, lift = rate / usual;
    return row(
      element("a", {class: "item", href: `#item-${other}`}, ...label(other)),
      [element("b", {}, (rate < 1 ? atLeast : "") + share(rate)), " ",
       element("small", {}, figures.rough ? atLeast + number(both) : `${number(both)} of ${number(counts[item])}`),
       bar(rate, "after")],
      [atMost + share(usual), " ", element("small", {}, `${range(other, number)} of ${number(transactions)}`),
       bar(usual, "before")],
      `${atLeast}${number(lift, lift < 10 ? 1 : 0)}×`,
    );
  }));
  $("#verdict").className = found ? "" : "notice";
  $("#verdict").textContent =
    found > listed.length ? `These are the first ${listed.length} of ${number(found)}.`
    : found ? ""
    : most(item) < figures.least ? "This item is too rare for this page to tell what goes with it."
    : "Nothing stands out: no item is found with this one clearly more often than usual"
      + (figures.rough ? ", as far as the job's summary can tell." : ".");
}

function showTrend(item) {
  const steps = trend.steps.map((ends, step) => {
    const count = trend.counts[item][step], total = trend.totals[step];
    const when = [...new Set(ends)].join(" to ");
    return {when, count, total, rate: count / (total || 1), text: total ? share(count / total) : "no data"};
  });
  const top = steps.reduce((best, step) => step.rate > best.rate ? step : best);
  const chart = $(".chart");
  chart.dataset.top = top.text;
  chart.ariaLabel = `Its share was highest in ${top.when}, at ${top.text}. A table of the values follows.`;
  chart.style.setProperty("--size", counts[item] / transactions / top.rate);
  chart.replaceChildren(...steps.map(({when, text, rate, total}) =>
    element("span", {class: total ? "" : "empty", title: `${when}: ${text}`, style: `--size: ${rate / top.rate}`})));
  $("#trend tbody").replaceChildren(...steps.map(({when, count, total, text}) =>
    row(when, number(count), number(total), text)));
}

function pick(item) {
  picked = item;
  $("#picked h3").replaceChildren(...label(item));
  $("#rate").textContent = `It is in ${range(item, number)} of the ${number(transactions)} transactions, `
    + `which is ${range(item, count => share(count / transactions))}.`;
  showCompanions(item);
  if (trend) showTrend(item);
  listChoices();
}

// The picked item is in the address, so that Back works and a link can be passed on.
function followAddress() {
  const item = Number(location.hash.match(/^#item-(\d+)$/)?.[1]);
  if (!(item < ids.length)) return;
  pick(item);
  $("#picked h3").focus();
}

function listCombinations() {
  const typed = $("#all input").value.trim(), rows = [...$("#all tbody").rows];
  const namesIn = each => [...each.querySelectorAll("bdi")].map(name => name.textContent);
  const [found, isWhole] = search(typed, rows, namesIn);
  for (const each of rows) each.hidden = true;
  found.forEach((each, place) => {
    each.hidden = false;
    each.classList.toggle("fold", place >= UNFOLDED_ROWS);
  });
  $("#all .unfold").hidden = found.length <= UNFOLDED_ROWS;
  $("#all .unfold").textContent = `All ${number(found.length)} rows`;
  $("#all [role=status]").textContent = !typed ? ""
    : found.length ? `${number(found.length)} of the ${number(rows.length)} listed here have `
      + `${isWhole ? "the item" : "an item whose name contains"} “${typed}”.`
    : `Nothing matches “${typed}” among the ${number(rows.length)} listed here.`;
}

function sortBy(heading) {
  const column = heading.cellIndex;
  const ascending = heading.ariaSort ? heading.ariaSort === "descending" : column === 0;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = ascending ? "ascending" : "descending";
  const rows = [...$("#all tbody").rows].sort((...pair) => {
    const [a, b] = (ascending ? pair : pair.reverse()).map(each => each.cells[column]);
    return column ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent);
  });
  for (const each of rows) $("#all tbody").append(each);
  listCombinations();
}

addEventListener("submit", event => {
  event.preventDefault();
  event.target.querySelector("li a")?.click();
});
addEventListener("click", ({target}) => {
  // A link to the address that the page already has changes nothing by itself.
  if (target.closest("a")?.hash === location.hash) followAddress();
  if (target.matches("th button")) sortBy(target.parentNode);
  if (target.matches(".unfold")) target.ariaExpanded = !target.parentNode.classList.toggle("folded");
});
if (ids.length) {
  $("#pick input").addEventListener("input", listChoices);
  addEventListener("hashchange", followAddress);
  pick(picked);
  followAddress();
}
if ($("#all input")) {
  $("#all input").addEventListener("input", listCombinations);
  listCombinations();
}
