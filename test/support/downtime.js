import { join } from 'node:path';
import Sqlite from 'better-sqlite3';

/** Has a stopped server on SQLite believe that it last ran `ms` ago. Over a minute makes it doubt its clock for a day. */
export function setDowntime({ dataDir }, ms) {
  const db = new Sqlite(join(dataDir, 'server.db'));
  const clock = { steady: Date.now() - ms, jumpMs: 0, heldMs: 0 };
  db.prepare('UPDATE server_state SET clock = ?').run(JSON.stringify(clock));
  db.close();
}
