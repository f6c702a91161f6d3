/** The table `units`, and the checksum that ties a row to its bytes. */
import { crc32 } from 'node:zlib';
import type { UnitHead } from '@ebbline/protocol';
import type { Database } from './database.js';

/** Bytes in a segment file. A newline follows them. Segment 0 stands for "no data is kept". */
export interface Range {
  segment: number;
  offset: number;
  bytes: number;
}

/** The columns that describe the Unit itself. `extra` is JSON for what few Units have. */
export interface StoredHead {
  id: string;
  version: number;
  createdAt: number;
  updatedAt: number;
  expiresAt: number | null;
  extra: string | null;
}

/** What it takes to serve a Unit. */
export interface ServedRow extends StoredHead, Range {
  checksum: number;
  receivedAt: number;
}

export interface UnitRow extends ServedRow {
  batch: number;
  /** The last listing that named it. */
  listing: number;
  /** The batch that brought the id in. It changes only if the id is removed and comes back. */
  since: number;
}

type Served = [number, number, number, number | null, string | null, number, number, number, number, number];
type Whole = [...Served, string, number, number, number];

const servedColumns =
  'version, created_at, updated_at, expires_at, extra, segment, offset, bytes, checksum, received_at';
const wholeColumns = `${servedColumns}, units.id, batch, listing, since`;
const selectServed = `SELECT ${servedColumns} FROM units WHERE id = ?`;

function toServedRow(id: string, row: Served): ServedRow {
  return {
    id,
    version: row[0],
    createdAt: row[1],
    updatedAt: row[2],
    expiresAt: row[3],
    extra: row[4],
    segment: row[5],
    offset: row[6],
    bytes: row[7],
    checksum: row[8],
    receivedAt: row[9],
  };
}

/** The rows that the rest of a query, from its FROM on, selects. */
export function selectUnits(index: Database, from: string, ...values: unknown[]): UnitRow[] {
  // One text is parsed in half the time that the driver takes to hand over each value.
  const sql = `SELECT group_concat(unit) FROM (SELECT json_array(${wholeColumns}) AS unit FROM ${from})`;
  return index.parse<Whole[]>(`[${index.value<string>(sql, ...values) ?? ''}]`).map(toUnitRow);
}

function toUnitRow(row: Whole): UnitRow {
  return {
    id: row[10],
    version: row[0],
    createdAt: row[1],
    updatedAt: row[2],
    expiresAt: row[3],
    extra: row[4],
    segment: row[5],
    offset: row[6],
    bytes: row[7],
    checksum: row[8],
    receivedAt: row[9],
    batch: row[11],
    listing: row[12],
    since: row[13],
  };
}

export function findServed(index: Database, id: string): ServedRow | undefined {
  const columns = index.row<Served>(selectServed, id);
  return columns && toServedRow(id, columns);
}

/** The rows of those ids, given as a JSON array, that are held. */
export function findUnits(index: Database, idsJson: string): UnitRow[] {
  return selectUnits(index, 'json_each(?) AS wanted CROSS JOIN units ON units.id = wanted.value', idsJson);
}

/** The next rows in byte order of id. */
export function unitsAfter(index: Database, after: string, limit: number): UnitRow[] {
  return selectUnits(index, 'units WHERE id > ? ORDER BY id LIMIT ?', after, limit);
}

export function findUnitsById(index: Database, wanted: readonly { id: string }[]): Map<string, UnitRow> {
  const rows = wanted.length === 0 ? [] : findUnits(index, JSON.stringify(wanted.map(({ id }) => id)));
  return new Map(rows.map((row) => [row.id, row]));
}

export function expiredUnits(index: Database, now: number, limit: number): UnitRow[] {
  return selectUnits(index, 'units WHERE expires_at <= ? ORDER BY expires_at LIMIT ?', now, limit);
}

export function countExpired(index: Database, now: number): number {
  return index.value('SELECT count(*) FROM units WHERE expires_at <= ?', now) ?? 0;
}

export function earliestDeadline(index: Database): number {
  return index.value('SELECT min(expires_at) FROM units WHERE expires_at IS NOT NULL') ?? Infinity;
}

/** The id that lies `count` rows after another, unless the table ends first. */
export function idAfter(index: Database, after: string, count: number): string | undefined {
  return index.value('SELECT id FROM units WHERE id > ? ORDER BY id LIMIT 1 OFFSET ?', after, count - 1);
}

// The plus keeps SQLite to the order of ids.
const conditions = {
  listedBefore: 'listing < ?',
  expiredBy: '+expires_at <= ?',
  agedBy: 'batch IN (SELECT batches.id FROM batches WHERE aged_from <= ?)',
};

/** The rows that meet a condition, among the ids after `after`, up to `through` or else to the end. */
export function unitsInRange(
  index: Database,
  condition: keyof typeof conditions,
  value: number,
  after: string,
  through: string | undefined,
  limit = -1,
): UnitRow[] {
  const from = `units WHERE ${conditions[condition]} AND id > ?`;
  if (through === undefined) return selectUnits(index, `${from} ORDER BY id LIMIT ?`, value, after, limit);
  return selectUnits(index, `${from} AND id <= ? ORDER BY id LIMIT ?`, value, after, through, limit);
}

/** The columns in which the rows of one batch differ. */
export type NewRow = [
  id: string,
  version: number,
  createdAt: number,
  updatedAt: number,
  expiresAt: number | null,
  extra: string | null,
  offset: number,
  bytes: number,
  checksum: number,
];
export const newRowWidth: NewRow['length'] = 9;

const replaceRow = `ON CONFLICT DO UPDATE SET ${`${servedColumns}, batch, listing`.replace(/\w+/g, '$& = excluded.$&')}`;

/** `values` has one `NewRow` after another. Their offsets count from the shared one. */
export function upsertUnits(
  index: Database,
  values: unknown[],
  shared: Pick<UnitRow, 'segment' | 'offset' | 'receivedAt' | 'batch' | 'listing'>,
): void {
  const tuple = '(?, ?, ?, ?, ?, ?, @offset + ?, ?, ?, @segment, @receivedAt, @batch, @listing, @batch)';
  // OR FAIL spares SQLite a statement journal. Any failure rolls the whole transaction back.
  index.insertValues('INSERT OR FAIL INTO units VALUES', tuple, replaceRow, values, shared);
}

export function deleteUnits(index: Database, rows: readonly UnitRow[]): void {
  index.run(
    'DELETE FROM units WHERE id IN (SELECT value FROM json_each(?))',
    JSON.stringify(rows.map(({ id }) => id)),
  );
}

export function moveUnit(index: Database, id: string, to: { segment: number; offset: number }): void {
  index.run('UPDATE units SET segment = ?, offset = ? WHERE id = ?', to.segment, to.offset, id);
}

export function setListing(index: Database, id: string, listing: number): void {
  index.run('UPDATE units SET listing = ? WHERE id = ?', listing, id);
}

export function setDeadline(index: Database, row: UnitRow, expiresAt: number): void {
  const checksum = foldHead({ ...row, expiresAt }, foldHead(row, row.checksum));
  index.run('UPDATE units SET expires_at = ?, checksum = ? WHERE id = ?', expiresAt, checksum, row.id);
}

export function capReceivedAt(index: Database, id: string, time: number): void {
  index.run('UPDATE units SET received_at = min(received_at, ?) WHERE id = ?', time, id);
}

/** `modified` is the source's own mark of a record's age, which orders as text. */
export type Head = UnitHead & { modified?: string };

export function toStoredHead(head: Head): StoredHead {
  const { id, version, createdAt, updatedAt, state, republishedAt, successor, modified } = head;
  const isPlain = state === 'published' && (republishedAt ?? successor ?? modified) === undefined;
  const extra = isPlain ? null : JSON.stringify({ state, republishedAt, successor, modified });
  return { id, version, createdAt, updatedAt, expiresAt: head.expiresAt ?? null, extra };
}

export function headOf({ id, version, createdAt, updatedAt, expiresAt, extra }: StoredHead): Head {
  const head: UnitHead = { id, version, state: 'published', createdAt, updatedAt };
  if (expiresAt !== null) head.expiresAt = expiresAt;
  return extra === null ? head : Object.assign(head, JSON.parse(extra) as object);
}

const mix = (hash: number, word: number): number => Math.imul(hash ^ word, 0x01000193);
const mixNumber = (hash: number, value: number): number => mix(mix(hash, value), value / 2 ** 32);

/** FNV-1a over UTF-16 units. */
export function hashText(text: string, hash = 0x811c9dc5): number {
  for (let i = 0; i < text.length; i++) hash = mix(hash, text.charCodeAt(i));
  return hash;
}

/**
 * Turns the CRC-32 of a Unit's `data` into its checksum, and back. The head is mixed in, so that a damaged row is
 * noticed as surely as damaged bytes.
 */
export function foldHead(head: StoredHead, sum: number): number {
  let hash = hashText(head.extra ?? '', hashText(head.id));
  hash = mixNumber(mixNumber(hash, head.version), head.expiresAt ?? -1);
  return mixNumber(mixNumber(hash, head.createdAt), head.updatedAt) ^ sum;
}

export function isIntact(row: ServedRow, data: Uint8Array): boolean {
  return foldHead(row, crc32(data)) === row.checksum;
}
