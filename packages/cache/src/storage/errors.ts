import { EbblineError } from '@ebbline/protocol';

export function damaged(what: string, cause?: unknown): EbblineError {
  return new EbblineError('storage_damaged', `${what} is damaged`, {
    hint: 'The agent rebuilds the cache from its source, and keeps the ledger.',
    cause,
  });
}

/** Damage to the ledger has no cure but a backup, so it must not pass for damage to the cache. */
export class LedgerDamage extends EbblineError {
  constructor(ledger: string, cause?: unknown) {
    super('storage_failed', `${ledger} is damaged`, {
      hint: 'Stop the agent, and restore ledger.db from a backup, or move it away to start a new ledger. The cache is then rebuilt.',
      cause,
    });
  }
}

/** Names what SQLite or the file system threw. Any other error is passed on as it is. */
export function storageError(error: unknown, path: string): unknown {
  if (error instanceof EbblineError || !(error instanceof Error)) return error;
  const { code = '', syscall } = error as NodeJS.ErrnoException;
  // Rows are read as JSON, and only damage puts a blob in one.
  if (/^SQLITE_(CORRUPT|NOTADB)/.test(code) || error.message === 'JSON cannot hold BLOB values')
    return damaged(path, error);
  if (!code.startsWith('SQLITE_') && syscall === undefined) return error;
  const isDenied = /^(EACCES|EPERM|EROFS|SQLITE_(CANTOPEN|READONLY|PERM))/.test(code);
  return new EbblineError('storage_failed', `Cannot use ${path}: ${error.message}`, {
    hint: isDenied
      ? "Only the agent's user can write the cache, and only its group can read it."
      : 'Check that the disk has room and is healthy.',
    cause: error,
  });
}
