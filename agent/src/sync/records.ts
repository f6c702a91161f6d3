/** Turns the records of a source without versions into changes, which the cache then numbers. */
import type { IncomingChange } from '@ebbline/cache/writer';
import {
  checkId,
  EbblineError,
  limits,
  parseTime,
  stringifyData,
  valuesAt,
  type Filter,
  type UnitChange,
} from '@ebbline/protocol';
import type { AttachmentLink, RecordUpdate, SourceChange } from '../sources/source.js';
import { screenUnit, type Screen } from './screen.js';

const latestTime = Date.UTC(9999, 11, 31);
const longestProblem = 300;
const longestModified = 64;

/** How records are read. */
export interface RecordRules extends Screen {
  readonly receivedAt: number;
  readonly withdrawnWhen?: Filter;
  readonly expiresField?: readonly string[];
}

/** A batch as the cache takes it. */
export interface Converted {
  readonly changes: IncomingChange[];
  readonly payload: Buffer;
  /** What is wrong with each record that was passed over, because no Unit can have its id. */
  readonly unnamed: string[];
  /** The links of the records that are to be stored. */
  readonly attachments: { id: string; links: readonly AttachmentLink[] }[];
}

/** The text of the records to be stored, and its bytes with a newline after each. */
interface Lines {
  texts: string[];
  bytes: number;
}

/** Converts and screens a batch. A record that cannot be a Unit is set aside, and holds up nothing. */
export function convertRecords(records: readonly SourceChange[], rules: RecordRules): Converted {
  const { changes, unnamed, attachments }: Omit<Converted, 'payload'> = {
    changes: [],
    unnamed: [],
    attachments: [],
  };
  const lines: Lines = { texts: [], bytes: 0 };
  for (const record of records) {
    const { id } = record;
    try {
      checkId(id);
    } catch (error) {
      unnamed.push(record.type === 'invalid' ? record.problem.slice(0, longestProblem) : problemOf(error));
      continue;
    }
    const change = convert(id, record, rules, lines);
    if ('modified' in record && record.modified !== undefined)
      change.modified = orderKey(record.modified, record.type === 'delete');
    changes.push(change);
    if (record.type === 'update' && record.attachments && change.type === 'unit')
      attachments.push({ id, links: record.attachments });
  }
  // `Buffer.from` would count the bytes again.
  const payload = Buffer.allocUnsafe(lines.bytes);
  payload.write([...lines.texts, ''].join('\n'));
  return { changes, payload, unnamed, attachments };
}

function convert(id: string, record: SourceChange, rules: RecordRules, lines: Lines): IncomingChange {
  if (record.type === 'listed') return { type: 'listed', id };
  if (record.type === 'invalid') return setAside(id, record.problem);
  const { at: given = -1 } = record;
  const at = Number.isInteger(given) && given >= 0 && given <= latestTime ? given : rules.receivedAt;
  if (record.type === 'delete') return withdrawal(id, at);
  try {
    return convertUpdate(record, at, rules, lines);
  } catch (error) {
    return setAside(id, problemOf(error));
  }
}

/** Adds the record's line to `lines` if it is to be stored. Ready text is parsed only if a rule looks at it. */
function convertUpdate(record: RecordUpdate, at: number, rules: RecordRules, lines: Lines): IncomingChange {
  const { id } = record;
  const { withdrawnWhen } = rules;
  const expiresField = record.expiresAt === undefined ? rules.expiresField : undefined;
  const needsData = withdrawnWhen ?? expiresField ?? rules.filter ?? rules.check;
  const data: unknown =
    needsData && (record.json === undefined ? record.data : (record.data ?? JSON.parse(record.json)));
  const unit: UnitChange = {
    type: 'unit',
    id,
    version: 0,
    state: 'published',
    createdAt: at,
    updatedAt: at,
    bytes: 0,
  };
  if (withdrawnWhen?.matches(unit, data)) return withdrawal(id, at);
  const json = record.json ?? stringifyData(record.data);
  unit.bytes = Buffer.byteLength(json);
  if (unit.bytes > limits.dataBytes)
    return setAside(id, `data has ${unit.bytes} bytes; the limit is ${limits.dataBytes}`);
  const change = screenUnit(unit, data, rules);
  const isKept = change.type === 'unit' || change.type === 'notice';
  if (isKept && expiresField) change.expiresAt = readExpiry(data, expiresField);
  else if (isKept && typeof record.expiresAt === 'number') change.expiresAt = record.expiresAt;
  lines.texts.push(json);
  lines.bytes += unit.bytes + 1;
  return change;
}

/** `modified` as text that sorts as it should. A deletion sorts just after an update with the same value. */
function orderKey(modified: number | string, isDeletion: boolean): string | undefined {
  const text = String(modified);
  if (text.length > longestModified) return undefined;
  const [, whole, fraction = ''] = /^0*(\d+)(\.\d+)?$/.exec(text) ?? [];
  const key = whole === undefined ? text : `${String(whole.length).padStart(3, '0')}${whole}${fraction}`;
  return isDeletion ? `${key} ` : key;
}

function withdrawal(id: string, at: number): IncomingChange {
  return { type: 'removal', id, version: 0, reason: 'withdrawn', at };
}

function setAside(id: string, problem: string): IncomingChange {
  return { type: 'setAside', id, version: 0, problem: problem.slice(0, longestProblem) };
}

/** Other messages may quote `data` or name its keys, and the problem is stored where no removal erases it. */
function problemOf(error: unknown): string {
  const isSafe = error instanceof EbblineError && error.code !== 'invalid_data';
  return isSafe ? error.message : 'data is not an object of JSON values';
}

/** A time that cannot be read throws, since ignoring it would keep the Unit for ever. */
function readExpiry(data: unknown, path: readonly string[]): number | undefined {
  const what = `"${path.join('.')}"`;
  const times = valuesAt(data, path)
    .filter((time) => time !== null && time !== '')
    .map((time) => parseTime(time instanceof Date ? time : String(time), what));
  return times.length === 0 ? undefined : times.reduce((a, b) => Math.min(a, b));
}
