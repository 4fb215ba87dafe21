// Uses the live page in a frame as narrow as a phone, and writes down what it saw.
const frame = document.querySelector('iframe'), seen = {};
const one = selector => frame.contentDocument.querySelector(selector);
const all = selector => [...frame.contentDocument.querySelectorAll(selector)];
const names = () => all('#hot .name').map(name => name.textContent);
const inView = element => {
  const box = element.getBoundingClientRect();
  return box.width > 0 && box.top >= 0 && box.right <= frame.clientWidth && box.bottom <= frame.clientHeight;
};
const fits = () => one('html').scrollWidth <= frame.clientWidth;

async function until(done) {
  while (!done()) await new Promise(resolve => setTimeout(resolve, 100));
}

function search(text) {
  one('#filter').value = text;
  one('#filter').dispatchEvent(new Event('input'));
}

// shown has the page draw one view after a change of each key.
async function shown(change) {
  const page = frame.contentWindow, view = await (await fetch('/some/prefix/hot?format=json')).json(), real = page.fetch;
  view.keys.forEach(change);
  view.client = `${Math.random()}`;
  page.fetch = async () => Response.json(view);
  await until(() => one('#summary').textContent.includes(view.client));
  page.fetch = real;
  return names();
}

frame.onload = async () => {
  frame.onload = null;
  await until(() => names().length);
  seen.linked = names();
  seen.markup = all('img').length;
  seen.ratesInView = all('#hot td.n').every(inView);

  search('');
  await until(() => names().length > 100);
  seen.fitsPhone = fits();
  seen.tallestName = Math.max(...all('#hot .name').map(name => name.offsetHeight));
  frame.width = 1100;
  seen.fitsDesktop = fits();
  frame.width = 390;

  const before = await shown(key => { key.reads = 1000; });
  seen.steady = `${before}` === `${await shown((key, i) => { key.reads = 1000 + 2 * i; })}`;
  seen.risen = (await shown(key => { key.reads = key.name === 'item:99' ? 1e5 : 1000; }))[0];

  search('xxx');
  await until(() => names().length === 1);
  seen.search = frame.contentWindow.location.search;
  one('#hot summary').click();
  one('.copy').click();
  search('');
  await until(() => names().length > 100);
  seen.selected = `${frame.contentWindow.getSelection()}`.length;
  frame.contentWindow.scrollTo(0, 5000);

  await fetch('/stop');
  await until(() => one('.stale'));
  seen.stopped = inView(one('#age')) && one('#age').textContent;
  await fetch('/restart');
  await until(() => !one('.stale'));
  seen.restarted = one('#notices').textContent;
  await fetch('/close');
  await until(() => one('.stale'));
  seen.closed = one('main').textContent;
  await fetch('/seen', {method: 'POST', body: JSON.stringify(seen)});
  frame.remove();
};
