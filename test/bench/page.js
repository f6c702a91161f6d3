// Writes reports made with --json into docs/internals/performance.md and its chart:
//   node test/bench/page.js REPORT.json... [--docs DIR]
// A later report's workloads replace an earlier one's, so that one can be measured again alone.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { format, resolveConfig } from 'prettier';
import { root } from '../support/processes.js';
import { chart } from './chart.js';
import { figure, verdict } from './text.js';

const { values, positionals } = parseArgs({ allowPositionals: true, options: { docs: { type: 'string' } } });
const reports = positionals.map((path) => JSON.parse(readFileSync(path, 'utf8')));
if (reports.length === 0) throw new Error('Name at least one report, made with npm run -s bench -- --json');
const keyed = reports.flatMap(({ rows }) => rows.map((row) => [`${row.workload} ${row.metric}`, row]));
const rows = [...new Map(keyed).values()].map((row) => ({
  ...row,
  label: row.metric === 'rate' ? row.title : `${row.title}: ${row.metric}`,
}));

const table = (heading, lines) =>
  [heading, heading.map(() => '---'), ...lines].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
const verdicts = ({ targets, unit }) => targets.map((target) => verdict(target, unit)).join('; ');
const ours = ({ results, unit }) =>
  results.ebbline ? `${figure(results.ebbline.median)} ${unit}` : 'failed';
const hasPeers = ({ results }) => Object.keys(results).some((name) => name !== 'ebbline');

function peersOf({ results: { ebbline, ...peers } }) {
  const describe = ([name, { median, ratio, note }]) => {
    const remarks = [ratio && `${figure(ratio)}×`, note !== ebbline?.note && note].filter(Boolean);
    return `${name} ${figure(median)} (${remarks.join('; ')})`;
  };
  return Object.entries(peers).map(describe).join('<br>');
}

function section(suite) {
  const all = rows.filter((row) => row.suite === suite);
  if (all.length === 0) return 'Not measured.';
  const work = ({ label, results }) => (results.ebbline?.note ? `${label} (${results.ebbline.note})` : label);
  const [compared, alone] = [all.filter(hasPeers), all.filter((row) => !hasPeers(row))];
  const parts = [];
  if (compared.length > 0) {
    const lines = compared.map((row) => [work(row), ours(row), peersOf(row), verdicts(row)]);
    parts.push(table(['Work', 'Ebbline', 'Peers', 'Target'], lines));
  }
  for (const workload of new Set(alone.map((row) => row.workload))) {
    const group = alone.filter((row) => row.workload === workload);
    const heading = [work({ ...group[0], label: group[0].title }), 'Ebbline', 'Target'];
    const lines = group.map((row) => [row.metric, ours(row), verdicts(row)]);
    const columns = group.some((row) => row.targets.length > 0) ? 3 : 2;
    parts.push(
      table(
        heading.slice(0, columns),
        lines.map((cells) => cells.slice(0, columns)),
      ),
    );
  }
  return parts.join('\n\n');
}

function setting() {
  const distinct = (pick) => new Intl.ListFormat('en-GB').format(new Set(reports.flatMap(pick).map(String)));
  const systems = new Map(
    reports.flatMap(({ systems }) => Object.entries(systems)).filter(([, { version }]) => version),
  );
  const fsyncs = { true: 'yes', false: 'no', undefined: 'local only' };
  const missing = distinct((report) => report.missing.map(({ name }) => name));
  const latestOf = (name) => reports.findLast(({ rows }) => rows.some(({ workload }) => workload === name));
  const failed = distinct((report) =>
    report.failures
      .filter(({ workload }) => latestOf(workload) === report)
      .map(({ system, workload }) => `${system} in ${workload}`),
  );
  return [
    `Measured on ${distinct(({ date }) => date.slice(0, 10))} on ${distinct(({ machine }) => machine)}: ` +
      `medians of ${distinct(({ runs }) => runs)} runs at scale ${distinct(({ scale }) => scale)}.` +
      `${missing && ` Missing: ${missing}.`}${failed && ` Failed: ${failed}.`}`,
    table(
      ['System', 'Version', 'Fsyncs before it acknowledges'],
      [...systems].map(([name, system]) => [name, system.version, fsyncs[system.fsyncs]]),
    ),
  ].join('\n\n');
}

const docs = values.docs ?? join(root, 'docs/internals');
const path = join(docs, 'performance.md');
const page = readFileSync(path, 'utf8').replace(
  /(<!-- measured: (\w+) -->)[^]*?(<!-- end -->)/g,
  (_, open, name, close) => `${open}\n\n${name === 'setting' ? setting() : section(name)}\n\n${close}`,
);
writeFileSync(path, await format(page, { ...(await resolveConfig(path)), filepath: path }));
const charted = rows.filter(
  ({ suite, targets, results }) => suite === 'main' && targets.length > 0 && results.ebbline,
);
writeFileSync(join(docs, 'performance.svg'), chart(charted));
