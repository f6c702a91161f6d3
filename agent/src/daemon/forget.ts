/** Erases retired caches ahead of their deadline. */
import { openWriter, sendRequest, subscriptionNames } from '@ebbline/cache/writer';
import { EbblineError, hasCode } from '@ebbline/protocol';
import type { Config } from '../config/config.js';
import { setupOf } from '../sync/policy.js';
import { claimDataDir } from './claim.js';

/** Erases what the configuration no longer describes under a name, and says how many Units that was. */
export async function forget(config: Config, name: string): Promise<number> {
  const { dataDir } = config;
  const names = subscriptionNames(dataDir);
  if (!names.includes(name)) {
    throw new EbblineError('invalid_config', `${dataDir} has no cache ${JSON.stringify(name)}`, {
      hint: `It has: ${names.join(', ') || 'none'}.`,
    });
  }
  let lock;
  try {
    lock = claimDataDir(config);
  } catch (error) {
    if (!hasCode(error, 'locked')) throw error;
    // The running agent has retired what its own configuration lacks.
    return (await sendRequest({ dataDir }, name, { op: 'forget' })).forgotten ?? 0;
  }
  let writer;
  try {
    writer = await openWriter({ dataDir, name });
    const configured = config.subscriptions.find((each) => each.name === name);
    if (configured) writer.configure(setupOf(configured));
    else writer.retire();
    return await writer.forget();
  } finally {
    await writer?.close();
    lock.release();
  }
}

/** Takes the user's word that a dropped consumer's copy is erased. False if it owed nothing. */
export async function forgetConsumer({ dataDir }: Config, name: string, consumer: string): Promise<boolean> {
  if (!subscriptionNames(dataDir).includes(name)) return false;
  return (await sendRequest({ dataDir }, name, { op: 'forget', consumer })).letOff ?? false;
}
