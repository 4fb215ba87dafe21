'use strict';
// Everything from the server enters the page as text nodes, never as markup.

const byId = id => document.getElementById(id);
const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumFractionDigits: 1});
const rate = n => compact.format(n < 1 ? n : Math.round(n));
const percent = share => `${(100 * Math.min(share, 1)).toFixed(1)}%`;
const duration = s => s < 120 ? `${s} s` : s < 7200 ? `${Math.round(s / 60)} min` : `${Math.round(s / 3600)} h`;
const between = (from, to) => duration(Math.max(Math.round((new Date(to) - new Date(from)) / 1000), 0));

function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${(n / 1024 ** power).toFixed(power ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

// Names that are alike mostly differ at the end, so the middle goes.
function shorten(text, most) {
  const chars = [...text];
  return chars.length <= most ? text : `${chars.slice(0, most / 2).join('')}…${chars.slice(1 - most / 2).join('')}`;
}

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

// patch changes only what differs, so that a selection, the focus and open advice stay.
function patch(shown, wanted) {
  if (shown.nodeName !== wanted.nodeName) return shown.replaceWith(wanted);
  if (shown.isEqualNode(wanted)) return;
  if (shown.nodeType === Node.TEXT_NODE) return void (shown.data = wanted.data);
  for (const {name, value} of wanted.attributes) {
    if (name !== 'open') shown.setAttribute(name, value);
  }
  patchChildren(shown, [...wanted.childNodes]);
}

function patchChildren(parent, children) {
  children.forEach((child, i) => parent.childNodes[i] ? patch(parent.childNodes[i], child) : parent.append(child));
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function figure(title, ...children) {
  const made = element('td', 'n', ...children);
  made.dataset.title = title;
  return made;
}

function graph(key, caption) {
  const make = tag => document.createElementNS('http://www.w3.org/2000/svg', tag);
  const top = Math.max(...key.history, 1), svg = make('svg'), line = make('polyline');
  line.setAttribute('points', key.history.map((n, i) => `${1 + 2 * i},${23 - 22 * n / top}`).join(' '));
  svg.setAttribute('viewBox', '0 0 120 24');
  svg.setAttribute('role', 'img');
  svg.setAttribute('aria-label', `up to ${rate(top)} requests a second`);
  svg.append(line);
  return element('td', 'graph', svg, element('small', '', caption));
}

const nameChars = 80;

function identity(key, ...notes) {
  const link = element('a', '', key.id);
  link.href = urlFor(key.id);
  notes.push(key.times > 1 && `hot ${key.times} times`);
  const reaching = key.nodes.reduce((sum, node) => sum + node.requests, 0);
  const nodes = key.nodes.length === 1 ? key.nodes : key.nodes.filter(node => node.requests >= reaching / 200);
  const where = element('td', 'where',
    ...nodes.map(({node, requests}) => element('div', '',
      shorten(node || 'unknown', 100), key.nodes.length > 1 && ` (${Math.round(100 * requests / reaching)}%)`)),
    element('small', '', key.rule ? `rule ${shorten(key.rule, 40)}` : 'no rule'));
  where.title = nodes.map(({node}) => node).join('\n');
  return [
    element('td', 'key', element('code', 'name', shorten(key.name, nameChars) || '""'),
      element('small', '', link, ...notes.filter(Boolean).map(note => ` · ${note}`))),
    where,
  ];
}

const copyable = text => element('div', 'copyable', element('code', '', text), element('button', 'copy', 'Copy'));

// Escapes keep invisible characters from being lost on the way to the file.
const ruleText = rule => JSON.stringify(rule).replace(/[^ -~]/g, c => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);

function advice(key, open) {
  if (!key.remedies) return key.why && element('p', 'empty', key.why);
  const made = element('details', '',
    element('summary', '', `${key.why} ${key.remedies.length > 1 ? 'Either of two rules' : 'A rule'} would help.`),
    ...key.remedies.map(({rule, effect, cost}) =>
      element('div', 'remedy', element('strong', '', effect), copyable(ruleText(rule)), element('p', '', cost))),
    element('p', 'place', key.place));
  made.open = open;
  return made;
}

function rows(key, cells, more) {
  const whole = shorten(key.name, nameChars) !== key.name &&
    element('details', '', element('summary', '', 'More of the name'), copyable(key.name));
  const wide = element('td', 'more', whole, more);
  wide.colSpan = cells.length;
  const made = element('tbody', '', element('tr', '', ...cells), element('tr', '', wide));
  made.dataset.id = key.id;
  return made;
}

const shareTitle = view => view.observe_only ? 'Would absorb' : 'Absorbed';

function outcome(key, view) {
  const requests = Math.max(key.reads + key.writes, key.failed);
  if (!requests) return ['idle'];
  const share = (view.observe_only ? key.absorbable : key.absorbed) / requests;
  const lost = ['refused', 'failed'].filter(how => key[how] > 0);
  return [
    element('span', share >= 0.9 && !lost.length ? 'good' : '', percent(share)),
    ...lost.map(how => element('small', 'bad', `${percent(key[how] / requests)} ${how}`)),
    !lost.length && share < 0.9 && element('small', '', `${rate(key.round_trips)} trips/s`),
  ];
}

const hotRows = (key, view) => rows(key, [
  ...identity(key, `for ${between(key.since, view.time)}`, key.pinned && 'pinned', key.fleet_rate && `fleet ${rate(key.fleet_rate)}/s`),
  figure('Reads/s', rate(key.reads)), figure('Writes/s', rate(key.writes)), figure('Bytes/s', bytes(key.bytes)),
  figure(shareTitle(view), ...outcome(key, view)), graph(key, `peak ${rate(key.peak)}, ${bytes(key.peak_bytes)}`),
], advice(key, view.keys.length <= 5));

const cooledRows = (key, view) => rows(key, [
  ...identity(key), figure('Peak/s', rate(key.peak)), figure('Peak bytes/s', bytes(key.peak_bytes)),
  figure('Hot for', between(key.since, key.until)), figure('Cooled', `${between(key.until, view.time)} ago`),
  graph(key, `peak ${between(key.peak_at, view.time)} ago`),
]);

// heats has each shown key's smoothed load, in the order shown.
let heats = new Map();

// steady keeps the order, except that a key passes those that have under half its load.
function steady(keys) {
  const bytesPerRequest = 10 * 2 ** 20 / 100, noise = 20;
  const places = new Map([...heats.keys()].map((id, i) => [id, i])), ordered = [];
  const placeOf = key => places.get(key.id) ?? places.size;
  for (const key of keys.toSorted((a, b) => placeOf(a) - placeOf(b))) {
    const now = Math.max(key.reads + key.writes, key.bytes / bytesPerRequest);
    const heat = 0.3 * now + 0.7 * (heats.get(key.id) ?? now);
    const passed = ordered.findIndex(other => heat > 2 * other.heat + noise);
    ordered.splice(passed < 0 ? ordered.length : passed, 0, {key, heat});
  }
  heats = new Map(ordered.map(({key, heat}) => [key.id, heat]));
  return ordered.map(({key}) => key);
}

function fill(id, bodies, empty) {
  const table = byId(id), wanted = new Set(bodies.map(body => body.dataset.id));
  [...table.tBodies].filter(body => !wanted.has(body.dataset.id)).forEach(body => body.remove());
  const shown = new Map([...table.tBodies].map(body => [body.dataset.id, body]));
  bodies.forEach((body, i) => {
    const kept = shown.get(body.dataset.id) ?? body;
    patch(kept, body);
    if (table.tBodies[i] !== kept) table.insertBefore(kept, table.tBodies[i] ?? null);
  });
  byId(`no-${id}`).textContent = bodies.length ? '' : empty;
}

let latest, receivedAt, failedAt, restarted = false, paused = false, trouble = '';

function render(view, query) {
  if (latest && view.started !== latest.started) restarted = true;
  else if (view.failed_total > latest?.failed_total) failedAt = Date.now();
  latest = view;
  receivedAt = Date.now();
  byId('summary').textContent = [
    `client ${view.client}`, !view.closed && `${view.hot_keys} hot`, query && `${view.found} found`,
    view.keys.length < view.found && `${view.keys.length} shown`, "rates are this process's",
  ].filter(Boolean).join(' · ');
  byId('share-title').textContent = shareTitle(view);
  const notices = view.closed ? ['The hook is closed. It counts nothing, and every command goes straight to Redis.'] : [
    restarted && `The process has restarted, or another one answers. This one began ${between(view.started, view.time)} ago.`,
    Date.now() - failedAt < 15000 && `Requests are failing: ${rate(view.failed_total)} since the process began.`,
    view.count_only && `Only counting, not serving: ${view.count_only}.`,
    view.observe_only && 'ObserveOnly is on: every command goes to Redis.',
    view.fleet_up === false && 'Fleet-wide counting is failing. Local detection goes on.',
    ...Object.entries(view.tracking).map(([node, state]) => state !== 'up' && `Tracking on ${node}: ${state}.`),
  ];
  patchChildren(byId('notices'), notices.filter(Boolean).map(text => element('p', 'notice', text)));
  const none = query ? 'No hot key of this process matches. It may be hot in another.' : 'No key is hot.';
  fill('hot', steady(view.keys).map(key => hotRows(key, view)), view.closed ? 'Unknown, since the hook is closed.' : none);
  fill('cooled', view.cooled.map(key => cooledRows(key, view)), query ? 'None matches.' : 'None.');
}

function showAge() {
  const age = Math.floor((Date.now() - receivedAt) / 1000);
  const cause = paused ? 'Paused' : trouble || latest?.closed && 'The hook is closed' || age >= 3 && 'Waiting for the process';
  document.body.classList.toggle('stale', Boolean(cause));
  byId('age').textContent = [cause || (latest ? 'Live' : 'Loading'), latest && `figures ${duration(age)} old`].filter(Boolean).join(' · ');
}

function urlFor(query, format) {
  const url = new URL(location);
  url.username = url.password = '';
  for (const [name, value] of Object.entries({q: query, format})) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return url;
}

let turn = 0, timer;

// A call of refresh takes over from the one before.
async function refresh() {
  const mine = ++turn, query = byId('filter').value;
  clearTimeout(timer);
  byId('json').href = urlFor(query, 'json');
  try {
    const response = await fetch(urlFor(query, 'json'), {signal: AbortSignal.timeout(5000)});
    if (!response.ok) throw new Error(`status ${response.status}`);
    const view = await response.json();
    if (mine !== turn) return;
    render(view, query);
    trouble = '';
  } catch (error) {
    if (mine !== turn) return;
    trouble = `No answer (${shorten(error.message, 40)})`;
  }
  showAge();
  timer = setTimeout(refresh, 1000);
}

function setPaused(on) {
  paused = on;
  byId('pause').textContent = paused ? 'Resume' : 'Pause';
  turn++;
  clearTimeout(timer);
  if (!paused) refresh();
  showAge();
}

byId('pause').onclick = () => setPaused(!paused);
byId('filter').value = new URL(location).searchParams.get('q') ?? '';
byId('filter').oninput = () => {
  heats.clear();
  setPaused(false);
  history.replaceState(null, '', urlFor(byId('filter').value));
};
// navigator.clipboard needs HTTPS, which a private port seldom has.
document.onclick = ({target}) => {
  if (!target.matches('.copy')) return;
  getSelection().selectAllChildren(target.previousSibling);
  target.textContent = document.execCommand('copy') ? 'Copied' : 'Selected';
};
setInterval(showAge, 500);
refresh();
