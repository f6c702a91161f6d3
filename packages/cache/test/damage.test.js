import { execFileSync } from 'node:child_process';
import { appendFileSync, cpSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import t from 'tap';
import { LedgerChain } from '@ebbline/ledger';
import { auditCache, openLedger } from '@ebbline/cache/inspect';
import { scratchDir } from '../../../test/support/scratch.js';
import { until } from '../../../test/support/until.js';
import { fixture, mark, removal, unit, units } from './support.js';

const segment = 'segments/00000001.seg';
const all = units(500);

function edit(path, change) {
  const bytes = readFileSync(path);
  change(bytes);
  writeFileSync(path, bytes);
}

function sql(path, text) {
  const database = new Sqlite(path);
  database.exec(text);
  database.close();
}

const harms = {
  'a changed byte of data': (at) => edit(at(segment), (bytes) => bytes[bytes.indexOf(mark('u7', 8)) + 1]++),
  'a truncated segment': (at) => truncateSync(at(segment), 100),
  'a missing segment': (at) => rmSync(at(segment)),
  'a blob in a row': (at) => sql(at('index.db'), "UPDATE units SET version = x'ffff' WHERE id = 'u7'"),
  'a changed row': (at) => sql(at('index.db'), "UPDATE units SET version = 9 WHERE id = 'u7'"),
  'an overwritten signal file': (at) => edit(at('signal'), (bytes) => bytes.fill(0x40)),
  'a truncated index': (at) => truncateSync(at('index.db'), statSync(at('index.db')).size / 2),
  'an empty index': (at) => truncateSync(at('index.db')),
  'a missing index': (at) => rmSync(at('index.db')),
  'an overwritten index': (at) => edit(at('index.db'), (bytes) => bytes.fill(0x55)),
  'overwritten pages of the index': (at) => edit(at('index.db'), (bytes) => bytes.fill(0x55, 8192)),
};

for (const [name, harm] of Object.entries(harms)) {
  t.test(`${name} is never served, and the rebuild keeps the ledger and the withdrawals`, async (t) => {
    const f = await fixture(t, all, { consumers: ['search'] });
    f.notify([removal('u0', 1000)]);
    await f.writer.close();
    harm((file) => join(f.dir, file));
    t.throws(() => f.local.get('u7'), { code: /storage_damaged|not_ready/ });
    // The read has reported the damage.
    if (f.local.status().standing === 'current')
      await until('reads are blocked', () => f.local.status().standing === 'blocked');
    await f.open();
    t.equal(f.marks().size, 0);
    t.throws(() => f.local.get('u7'), { code: 'not_ready' });
    await f.list(all);
    t.same([f.local.count(), f.local.get('u0'), f.local.get('u7').version], [499, undefined, 8]);
    t.same(await f.removals(), ['u0 withdrawn']);
    const chain = new LedgerChain();
    for (const entry of await f.entries()) chain.take(JSON.stringify(entry));
    t.same(f.own.consumer('search').read().events, [{ type: 'reset' }]);
  });
}

t.test('a running writer rebuilds when a reader meets damage, and keeps evictions', async (t) => {
  const f = await fixture(t, all);
  await f.own.evict('u1');
  t.equal(await f.own.repair(), false);
  harms['a changed byte of data']((file) => join(f.dir, file));
  t.same((await auditCache(f.dataDir, 'products')).faults, ['Unit "u7" does not match its checksum']);
  t.ok(f.local.get('u8'));
  t.throws(() => f.own.get('u7'), { code: 'storage_damaged' });
  await until('it lists again', () => f.writer.state.listingOpen);
  await f.list(all);
  t.same([f.local.count(), f.local.get('u1'), f.local.get('u7').version], [499, undefined, 8]);
  t.match(await f.entries('incident'), [{ code: 'storage_damaged' }]);
});

t.test('a running writer finds damage to an index that it has in memory', async (t) => {
  const f = await fixture(t, all);
  await f.restart();
  await f.writer.maintain();
  t.equal(await f.own.repair(), false);
  // In another process, since opening the file in this one would drop the writer's locks.
  // Without a turn of the event loop, in which maintenance could come upon the damage first.
  execFileSync('truncate', ['-s', '8192', join(f.dir, 'index.db')]);
  t.equal(await f.own.repair(), true);
  await f.list(all);
  t.equal(f.local.count(), 500);
});

t.test('an index that has gone back in time does not bring a withdrawn Unit back', async (t) => {
  const f = await fixture(t, all);
  await f.writer.close();
  const backup = scratchDir();
  cpSync(f.dir, backup, { recursive: true, filter: (path) => !path.includes('ledger') });
  await f.open();
  f.notify([removal('u0', 1000)]);
  await f.writer.close();
  cpSync(backup, f.dir, { recursive: true });
  await f.open();
  t.equal(f.marks().size, 0);
  await f.list(all);
  t.equal(f.local.get('u0'), undefined);
});

t.test('a backup of the ledger has no data, and a restored one goes on', async (t) => {
  const f = await fixture(t, all);
  f.notify([removal('u0', 1000)]);
  await f.writer.maintain();
  const [path, backup] = [join(f.dir, 'ledger.db'), join(scratchDir(), 'ledger.db')];
  const source = new Sqlite(path, { readonly: true });
  await source.backup(backup);
  source.close();
  t.notOk(readFileSync(backup).includes('MARK'));
  f.notify([removal('u1', 1001)]);
  await f.writer.close();
  for (const suffix of ['-wal', '-shm']) rmSync(path + suffix);
  cpSync(backup, path);
  await f.open();
  await f.list([...all, removal('u1', 1001)]);
  t.same([f.local.count(), await f.removals()], [498, ['u0 withdrawn']]);
  const chain = new LedgerChain();
  for (const entry of await f.entries()) chain.take(JSON.stringify(entry));
});

t.test(
  'a damaged ledger is left as it is, and no data is served or kept until it is moved away',
  async (t) => {
    const f = await fixture(t, all);
    await f.writer.close();
    const path = join(f.dir, 'ledger.db');
    edit(path, (bytes) => bytes.fill(0x55, 0, 4096));
    const before = readFileSync(path);
    await t.rejects(f.open(), { code: 'storage_failed', hint: /backup/ });
    t.ok(readFileSync(path).equals(before));
    t.equal(f.marks().size, 0);
    for (const read of [() => f.local.get('u1'), () => f.local.consumer('search').read()])
      t.throws(read, { code: 'storage_failed', message: /ledger/, hint: /backup/ });
    for (const suffix of ['', '-wal', '-shm']) rmSync(path + suffix, { force: true });
    await f.open();
    await f.list(all);
    t.equal(f.local.count(), 500);
  },
);

t.test('so it is when a running writer meets the damage', async (t) => {
  const f = await fixture(t, all);
  await f.writer.close();
  // Only the record of withdrawals, which opening does not read.
  const path = join(f.dir, 'ledger.db');
  const ledger = new Sqlite(path);
  const page = ledger.prepare("SELECT rootpage FROM sqlite_schema WHERE name = 'withdrawals'").pluck().get();
  ledger.close();
  edit(path, (bytes) => bytes.fill(0x55, (page - 1) * 4096, page * 4096));
  await f.open();
  t.throws(() => f.apply([unit('new', 1000)]), { hint: /backup/ });
  t.equal(f.marks().size, 0);
  t.throws(() => f.local.get('u1'), { hint: /backup/ });
  t.throws(() => f.notify(), { hint: /backup/ }, 'and it does not list again and again');
});

t.test('the audit finds bytes that belong to no Unit, and start-up cuts an unindexed tail', async (t) => {
  const f = await fixture(t, all);
  t.same(await auditCache(f.dataDir, 'products'), {
    units: 500,
    attachments: 0,
    bytes: statSync(join(f.dir, segment)).size - 500,
    faults: [],
  });
  await f.writer.close();
  appendFileSync(join(f.dir, segment), mark('torn', 1));
  writeFileSync(join(f.dir, 'segments/00000002.seg'), mark('torn', 2));
  t.match((await auditCache(f.dataDir, 'products')).faults, [
    /00000001.seg holds bytes of no live Unit/,
    /00000002.seg/,
  ]);
  await f.open();
  t.same([f.marks().size, f.local.count()], [500, 500]);
});

for (const file of ['index.db', 'ledger.db']) {
  t.test(`a newer format of ${file} is refused, and nothing is lost`, async (t) => {
    const f = await fixture(t, [unit('a', 1)]);
    await f.writer.close();
    sql(join(f.dir, file), 'PRAGMA user_version = 3');
    await t.rejects(f.open(), { code: 'format_too_new' });
    t.throws(() => (file === 'index.db' ? f.local.get('a') : openLedger(f.dataDir, 'products')), {
      code: 'format_too_new',
    });
    t.throws(() => f.local.get('a'), 'nothing would apply a removal, so reads stop');
    sql(join(f.dir, file), 'PRAGMA user_version = 2');
    await f.open();
    f.writer.apply({ feed: 'notifications', changes: [], caughtUp: true, sentAt: f.writer.confirmedNow() });
    t.ok(f.local.get('a'));
  });
}
