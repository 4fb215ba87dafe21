'use strict';
// Everything from the server enters the page as text nodes, never as markup.

const byId = id => document.getElementById(id);
const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumFractionDigits: 1});

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const cell = (...children) => element('td', '', ...children);
const figure = text => element('td', 'n', text);
const rate = n => compact.format(n < 1 ? n : Math.round(n));

function wideRow(className, ...children) {
  const wide = element('td', className, ...children);
  wide.colSpan = 9;
  return element('tr', '', wide);
}

function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${(n / 1024 ** power).toFixed(power ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

function span(from, to) {
  const s = Math.max(Math.round((new Date(to) - new Date(from)) / 1000), 0);
  const text = s < 120 ? `${s} s` : s < 7200 ? `${Math.round(s / 60)} min` : `${Math.round(s / 3600)} h`;
  const made = element('span', '', text);
  made.title = `from ${new Date(from).toLocaleString()}`;
  return made;
}

function sparkline(history) {
  const make = tag => document.createElementNS('http://www.w3.org/2000/svg', tag);
  const peak = Math.max(...history, 1), svg = make('svg'), line = make('polyline');
  line.setAttribute('points', history.map((n, i) => `${1 + 2 * i},${30 - 28 * n / peak}`).join(' '));
  svg.setAttribute('role', 'img');
  svg.setAttribute('aria-label', `peak ${rate(peak)} requests a second`);
  svg.append(line);
  return svg;
}

function identity(key) {
  const notes = [key.id, key.pinned && 'pinned', key.fleet_rate && `fleet ${rate(key.fleet_rate)}/s`];
  return [
    cell(element('code', 'name', key.name || '""'), element('small', '', notes.filter(Boolean).join(' · '))),
    element('td', 'node', key.node || 'unknown'),
    cell(key.rule ? element('code', '', key.rule) : 'none'),
  ];
}

function hotRows(key, view) {
  const requests = key.reads + key.writes;
  const share = (view.observe_only ? key.absorbable : key.absorbed) / requests;
  const rows = [element('tr', '', ...identity(key),
    figure(span(key.since, view.time)), figure(rate(key.reads)), figure(rate(key.writes)), figure(bytes(key.bytes)),
    figure(requests ? element('span', share >= 0.9 ? 'good' : 'bad', `${(100 * share).toFixed(1)}%`) : 'idle'),
    cell(sparkline(key.history)))];
  if (key.why) {
    const help = key.help ? [' This rule would help: ', element('code', '', JSON.stringify(key.help))] : [];
    rows.push(wideRow('why', key.why, ...help));
  }
  return rows;
}

function cooledRow(key, view) {
  const ago = figure(span(key.until, view.time));
  ago.append(' ago');
  const peak = Math.max(...key.history);
  return element('tr', '', ...identity(key), ago, figure(span(key.since, key.until)),
    figure(peak ? rate(peak) : 'unknown'), cell(sparkline(key.history)));
}

function notify(...texts) {
  byId('notices').replaceChildren(...texts.filter(Boolean).map(text => element('p', 'notice', text)));
}

function render(view) {
  const shown = view.keys.length < view.hot_keys ? `, ${view.keys.length} shown` : '';
  byId('summary').textContent = `client ${view.client} · ${view.hot_keys} hot${shown} · rates are this process's`;
  byId('share-title').textContent = view.observe_only ? 'Would absorb' : 'Absorbed';
  notify(
    view.count_only && `Only counting, not serving: ${view.count_only}.`,
    view.observe_only && 'ObserveOnly is on: every command goes to Redis.',
    view.fleet_up === false && 'Fleet-wide counting is failing. Local detection goes on.',
    ...Object.entries(view.tracking).map(([node, state]) => state !== 'up' && `Tracking on ${node}: ${state}.`));
  const fill = (id, rows, empty) => byId(id).replaceChildren(...(rows.length ? rows : [wideRow('empty', empty)]));
  fill('hot', view.keys.flatMap(key => hotRows(key, view)), 'No key is hot.');
  fill('cooled', view.cooled.map(key => cooledRow(key, view)), 'None.');
}

let paused = false;
byId('pause').onclick = () => {
  paused = !paused;
  byId('pause').textContent = paused ? 'Resume' : 'Pause';
};

async function refresh() {
  try {
    // Redrawing would drop a selection that someone is about to copy.
    if (!paused && getSelection().isCollapsed) {
      const url = new URL(location);
      url.username = url.password = '';
      url.searchParams.set('format', 'json');
      const response = await fetch(url, {signal: AbortSignal.timeout(5000)});
      if (!response.ok) throw new Error(`status ${response.status}`);
      render(await response.json());
    }
  } catch (error) {
    notify(`The process does not answer (${error.message}), so these figures are old.`);
  }
  setTimeout(refresh, 1000);
}
refresh();
