/** JSON that keeps its meaning: what a parser or serializer would silently alter is refused instead. */
import { compareNumber, splitNumber } from 'lossless-json';
import { EbblineError } from './errors.js';
import { describeJsonFault } from './json-faults.js';
import { limits } from './limits.js';
import type { UnitData } from './unit.js';

export { findJsonMistake } from './json-faults.js';

/** Whether a value is a JSON object: neither null nor an array. */
export function isObject(value: unknown): value is UnitData {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The fields of the JSON object in `text`, or `undefined` if it is not JSON. Any other JSON value has none. */
export function tryParseFields(text: string | Buffer): UnitData | undefined {
  try {
    return Object(JSON.parse(text.toString())) as UnitData;
  } catch {
    return undefined;
  }
}

// A number of at most 15 digits, with an exponent of at most 2, always survives. With the repeats written
// out, V8 skips ahead through the text, and takes a quarter of the time.
const mayBeRounded = new RegExp(String.raw`\d${String.raw`[\d.]`.repeat(15)}|\d[eE][+-]?\d\d\d`);
const stringOrNumber = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** `JSON.parse`, but it refuses a number that it would round, and its errors quote nothing of the text. */
export function parseJson(json: string): unknown {
  const value = parseQuietly(json);
  if (mayBeRounded.test(json)) refuseRounding(json);
  return value;
}

/** The same, but a number that would be rounded becomes text with all its digits. For feeds that we cannot refuse. */
export function parseJsonKeepingDigits(json: string): unknown {
  const value = parseQuietly(json);
  const quoted = quoteLongNumbers(json);
  return quoted.length === json.length ? value : parseQuietly(quoted);
}

/** Well-formed JSON text, with quotes around each number that parsing would round. */
export function quoteLongNumbers(json: string): string {
  if (!mayBeRounded.test(json)) return json;
  return json.replace(stringOrNumber, (token) =>
    token.startsWith('"') || survivesParsing(token) ? token : `"${token}"`,
  );
}

function parseQuietly(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch (error) {
    throw new EbblineError('invalid_data', describeJsonFault(json, error as Error));
  }
}

/**
 * Whether parsing a JSON number loses nothing. A whole number may be an id, so it must come back digit for digit. Any
 * other may be a double as C or Java prints it: with up to 17 digits, or with more that are all the double's own.
 */
export function survivesParsing(digits: string): boolean {
  const number = Number(digits);
  if (!Number.isFinite(number)) return false;
  if (compareNumber(digits, String(number)) === 0) return true;
  if (number === 0 || /^-?\d+(?:\.0+)?$/.test(digits)) return false;
  const precision = splitNumber(digits).digits.length;
  return precision <= 17 || (precision <= 100 && compareNumber(digits, number.toPrecision(precision)) === 0);
}

function refuseRounding(json: string): void {
  for (const { 0: token, index } of json.matchAll(stringOrNumber)) {
    if (token.startsWith('"') || survivesParsing(token)) continue;
    throw new EbblineError('invalid_data', `the number at character ${index + 1} would be rounded`, {
      hint: 'JSON numbers keep about 15 digits. Put a longer one in quotes.',
      details: { index },
    });
  }
}

/** Parses one Unit's `data`, and holds it to the limits of size and depth. */
export function parseData(json: string): UnitData {
  checkSize(json);
  const data = parseJson(json);
  checkData(data);
  return data;
}

/** One Unit's `data` as JSON text. A Date becomes ISO text, and a key whose value is `undefined` is left out. */
export function stringifyData(data: unknown): string {
  checkData(data);
  const json = JSON.stringify(data);
  checkSize(json);
  return json;
}

function checkSize(json: string): void {
  // No UTF-16 unit takes more than three bytes, so short text needs no count.
  if (json.length * 3 <= limits.dataBytes || Buffer.byteLength(json) <= limits.dataBytes) return;
  throw new EbblineError(
    'too_large',
    `data has ${Buffer.byteLength(json)} bytes; the limit is ${limits.dataBytes}`,
  );
}

function checkData(data: unknown): asserts data is UnitData {
  if (!isObject(data) || hasToJson(data)) {
    throw new EbblineError('invalid_data', 'data must be a JSON object');
  }
  const path = findUnfit(data, 1);
  if (path) {
    throw new EbblineError('invalid_data', `${['data', ...path].join('.')} has no JSON form`, {
      hint: 'NaN, Infinity, bigint, functions, symbols, Map, Set, Promise and undefined in an array would be lost.',
    });
  }
}

function hasToJson(value: object): value is { toJSON(): unknown } {
  return typeof (value as { toJSON?: unknown }).toJSON === 'function';
}

/** The path to the first value that JSON cannot carry. */
function findUnfit(value: unknown, depth: number): string[] | undefined {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return undefined;
  if (typeof value !== 'object') return Number.isFinite(value) ? undefined : [];
  if (depth > limits.dataDepth) {
    throw new EbblineError('too_large', `data is nested more than ${limits.dataDepth} levels deep`);
  }
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const path = findUnfit(value[index], depth + 1);
      if (path) return [String(index), ...path];
    }
    return undefined;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) {
    // An invalid Date would become null.
    if (hasToJson(value)) return findUnfit(value.toJSON() ?? NaN, depth + 1);
    if (Object.prototype.toString.call(value) !== '[object Object]') return [];
  }
  for (const key in value) {
    const child = (value as UnitData)[key];
    const path = child === undefined ? undefined : findUnfit(child, depth + 1);
    if (path) return [key, ...path];
  }
  return undefined;
}
