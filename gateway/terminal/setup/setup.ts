/** `hermes-keeper setup`: asks everything first and then writes, so that Ctrl-C at any question changes nothing. */

import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { userInfo } from 'node:os';
import { EXIT_CODES, print } from '../../../adapters/terminal/output.js';
import { type Input, PLATFORMS, type Platform } from '../../../commands/command.js';
import type { Reply } from '../../../commands/reply.js';
import { messageOf, Refusal, UsageError } from '../../../core/errors.js';
import { configPath } from '../../../core/home/config.js';
import { saveMcpEntry } from '../../../core/home/config-edit.js';
import { SETTINGS_FILE } from '../../../core/home/dotenv.js';
import { asOwner, blockedPath } from '../../../core/home/owner.js';
import { platformsWithHome } from '../../../core/home/platforms.js';
import { listProfiles, type Profile } from '../../../core/home/profiles.js';
import { expandPath, findHome } from '../../../core/home/root.js';
import { type RuleLine, saveRule } from '../../../core/home/rules-file.js';
import { missingRecommended, readRules } from '../../../core/rules/rules.js';
import { shellWord } from '../../../core/system/paths.js';
import { readSecret, variableOf } from '../../settings.js';
import { addAgentEntry, offerAgent, WHO_CAN_READ } from './agent.js';
import { ChatSetup, type ChatWishes, PLATFORM_NAMES } from './chat.js';
import { Cancelled, Dialog } from './dialog.js';
import { Draft, shellSettings } from './draft.js';
import { findHermesCommand, findRoots, IMAGE_ROOT, isContainerRoot, isFolder } from './find-root.js';
import { launchd } from './launchd.js';
import { assertRunning, isRoot, PROGRAM, runStep, type ServiceManager, type Step, stepLine } from './service.js';
import { systemd } from './systemd.js';

/** How alerts go out: with a bot of our own, through Hermes, or not at all. */
type Way = Platform | 'hermes' | 'none';

/** What to change. A word is the answer from a flag, and `true` means: ask. */
interface Wishes {
  platform?: Way;
  chat?: ChatWishes;
  rules?: 'recommended' | 'none' | true;
  trash?: 'forever' | 'usual' | true;
  mcp?: 'add' | 'remove' | true;
  service?: 'install' | 'print' | true;
}

/** What was agreed to, beside the settings. */
interface Agreed {
  /** Lets the data root's owner reach it. */
  access?: Step;
  rules: boolean;
  /** The trash is to keep its copies for ever. */
  forever: boolean;
  /** The profiles whose agent gets our tools, or loses them. */
  agents: { profiles: Profile[]; removes: boolean };
  service?: 'install' | 'restart' | 'print';
}

const MENU: { value: Wishes; label: string }[] = [
  { value: {}, label: 'Nothing' },
  { value: { chat: { admins: true } }, label: 'Add an admin' },
  { value: { chat: { channel: true } }, label: 'Send alerts somewhere else' },
  { value: { chat: { testAlert: true } }, label: 'Send a test alert' },
  { value: { chat: { token: true } }, label: 'Add a bot, or change its token' },
  { value: { rules: true }, label: 'Set the recommended rules' },
  { value: { trash: true }, label: 'Keep old conversations for ever' },
  { value: { mcp: true }, label: "Let Hermes's agent search old history" },
  { value: { service: true }, label: 'Install the service' },
];

/** A bad value in one of these is asked for again. Any other has to be mended in the file. */
const ASKED_FOR = /_TOKEN(_FILE)?$/;

export const serviceManager = (): ServiceManager | undefined => (process.platform === 'darwin' ? launchd() : systemd());

export async function run(input: Input): Promise<number> {
  const dialog = new Dialog(input.flags);
  const wishes = wishesIn(input);
  // Some systems keep the user's HOME under sudo, and a file of root's there would lock that user out.
  const HOME = isRoot() && process.env.SUDO_USER ? userInfo().homedir : process.env.HOME;
  const draft = new Draft(expandPath(input.values.settings ?? SETTINGS_FILE, { ...process.env, HOME }));
  // The handler stays to the end, so that Ctrl-C cannot cut the writing short.
  const interrupted = new Promise<never>((_, reject) => process.on('SIGINT', () => reject(new Cancelled())));
  let reply: Reply;
  try {
    dialog.begin('hermes-keeper setup');
    const isFirst = !hasBot(draft) && !draft.get('KEEPER_HERMES_SEND');
    if (isFirst) draft.adopt(shellSettings());
    await Promise.race([interrupted, chooseRoot(input, isFirst, draft, dialog)]);
    const { root } = draft.settings;
    if (!isRoot() && statSync(root).uid !== process.getuid?.()) return await runAsRoot(root, input, dialog);
    draft.assertRoom();
    const agreed = await Promise.race([interrupted, interview(wishes, isFirst, draft, dialog)]);
    reply = await apply(agreed, draft, dialog);
  } catch (error) {
    if (!(error instanceof Cancelled)) throw error;
    reply = { blocks: ['Cancelled. Nothing was changed.'], outcome: 'partial', data: { cancelled: true } };
  }
  if (dialog.interactive) process.stdout.write('\n');
  print(reply, input.flags.includes('json'));
  return EXIT_CODES[reply.outcome ?? 'done'];
}

function hasBot(draft: Draft, platforms: readonly Platform[] = PLATFORMS): boolean {
  return platforms.some((platform) =>
    ['BOT_TOKEN', 'BOT_TOKEN_FILE'].some((name) => draft.get(variableOf(platform, name))),
  );
}

function wishesIn({ values, lists }: Input): Wishes {
  const oneOf = <T extends string>(option: string, words: readonly T[]): T | undefined => {
    const word = words.find((word) => word === values[option]?.toLowerCase());
    if (values[option] && !word) throw new UsageError(`--${option} takes one of: ${words.join(', ')}.`);
    return word;
  };
  const secret = (option: string): string | undefined => {
    const file = values[`${option}-file`];
    if (file && values[option]) throw new UsageError(`Pass --${option} or --${option}-file, not both.`);
    try {
      return file ? readSecret(expandPath(file, process.env)) : values[option]?.trim();
    } catch (error) {
      throw new UsageError(`--${option}-file ${messageOf(error)}`);
    }
  };
  const testAlert = oneOf('test-alert', ['on', 'off']);
  const chat: ChatWishes = {
    token: secret('token'),
    appToken: secret('app-token'),
    apiUrl: values['api-url'],
    slackCommand: values['slack-command'],
    admins: lists.admin?.flatMap((ids) => ids.split(/[\s,;]+/).filter(Boolean)),
    // A phone makes a dash of the minus sign in a Telegram group's id.
    channel: values.channel?.replace(/^[–—−]/, '-'),
    testAlert: testAlert && testAlert === 'on',
  };
  const platform = oneOf('platform', [...PLATFORMS, 'hermes', 'none'] as const);
  return {
    platform,
    chat: platform || Object.values(chat).some((wish) => wish !== undefined) ? chat : undefined,
    rules: oneOf('rules', ['recommended', 'none']),
    trash: oneOf('trash', ['forever', 'usual']),
    mcp: oneOf('mcp', ['add', 'remove']),
    service: oneOf('service', ['install', 'print']),
  };
}

async function chooseRoot({ values, lists }: Input, isFirst: boolean, draft: Draft, dialog: Dialog): Promise<void> {
  const rootOf = (HERMES_HOME?: string): string => findHome({ ...process.env, HERMES_HOME }).root;
  const known = draft.saved.HERMES_HOME?.trim() || !isFirst ? rootOf(draft.saved.HERMES_HOME) : undefined;
  const take = (typed: string): void => {
    const home = expandPath(typed, process.env);
    if (!isFolder(home)) throw new UsageError(`There is no folder ${home}. Name Hermes's data root with --home.`);
    if (rootOf(home) !== known) draft.set('HERMES_HOME', home);
  };
  const named = values.home ?? draft.get('HERMES_HOME') ?? known;
  const question = { message: "Where is Hermes's data root?", flag: 'home' };
  const found = named ? [named] : findRoots();
  if (found.length === 0) await dialog.ask(question, take);
  else
    take(
      await dialog.choose(
        question,
        found.map((root) => ({ value: root, label: root })),
      ),
    );

  const { root } = draft.settings;
  const isNew = root !== known;
  // Another root's aliases would point at the wrong files.
  const kept = isNew && known ? [] : (draft.get('KEEPER_ROOT_ALIASES')?.split(',') ?? []);
  const added = lists.alias ?? (isNew && isContainerRoot(root) ? [IMAGE_ROOT] : []);
  const aliases = [...new Set([...kept, ...added].flatMap((alias) => alias.trim() || []))];
  if (isNew || lists.alias) draft.set('KEEPER_ROOT_ALIASES', aliases.join(',') || undefined);
  if (isNew && !draft.get('KEEPER_HERMES_BIN')) draft.set('KEEPER_HERMES_BIN', findHermesCommand(root));
  dialog.say(
    'success',
    `Hermes's data is in ${root}${aliases.length > 0 ? `, also known as ${aliases.join(', ')}` : ''}.`,
  );
}

/** Only root can act as another user, so setup starts again under sudo. */
async function runAsRoot(root: string, { values }: Input, dialog: Dialog): Promise<number> {
  const kept = [...Object.keys(shellSettings()), ...(process.env.NODE_EXTRA_CA_CERTS ? ['NODE_EXTRA_CA_CERTS'] : [])];
  const command = [...PROGRAM, ...process.argv.slice(2), ...(values.home ? [] : ['--home', root])];
  const why = `${root} belongs to user ${statSync(root).uid}, so setup needs root.`;
  const refusal = new Refusal(`${why} Run it again with sudo, and --home ${shellWord(root)}`);
  // sudo logs its command line, and the variables that it is told to keep.
  if (
    values.token ||
    values['app-token'] ||
    kept.some((name) => /_TOKEN$/.test(name) || /:.*@/.test(process.env[name] ?? ''))
  )
    throw new Refusal(
      `${refusal.message}\nsudo logs what it is given, so paste a token when asked, or use --token-file.`,
    );
  if (!(await dialog.confirm(`${why} Go on with sudo?`))) throw refusal;
  const options = [
    ...(dialog.interactive ? [] : ['-n']),
    ...(kept.length > 0 ? [`--preserve-env=${kept.join(',')}`] : []),
  ];
  const { status, error } = spawnSync('sudo', [...options, ...command], { stdio: 'inherit' });
  if (error) throw refusal;
  return status ?? EXIT_CODES.failed;
}

async function interview(given: Wishes, isFirst: boolean, draft: Draft, dialog: Dialog): Promise<Agreed> {
  const { root } = draft.settings;
  const mistakes = draft.check().problems.filter(({ name }) => !ASKED_FOR.test(name));
  if (mistakes.length > 0)
    throw new UsageError(
      `${mistakes.map(({ message }) => message).join('\n')}\nCorrect that in ${draft.path}, or in this shell.`,
    );

  const access = await offerAccess(root, dialog);
  let wishes = given;
  // `--mcp` by itself needs no bot and no service.
  if (isFirst && !(given.mcp && !given.chat && !given.service)) {
    const rules = given.rules ?? (readRules(root).rules.length > 0 ? undefined : true);
    wishes = {
      ...given,
      chat: given.chat ?? {},
      rules,
      trash: given.trash ?? true,
      mcp: given.mcp ?? true,
      service: given.service ?? true,
    };
  } else if (
    !given.chat &&
    !given.rules &&
    !given.trash &&
    !given.mcp &&
    !given.service &&
    draft.changed.length === 0
  ) {
    wishes = await dialog.choose('hermes-keeper is set up. What would you like to change?', MENU);
  }
  if (wishes.chat) {
    const platform = wishes.platform ?? (await choosePlatform(wishes.chat, draft, dialog));
    if (platform === 'hermes') await sendThroughHermes(draft, dialog);
    else if (platform === 'none') draft.set('KEEPER_HERMES_SEND', 'off');
    else await new ChatSetup(platform, draft, dialog).run(wishes.chat);
  }
  const rules = wishes.rules === true ? await offerRules(root, dialog) : wishes.rules === 'recommended';
  const forever = wishes.trash === true ? await offerForever(root, dialog) : wishes.trash === 'forever';
  const profiles =
    wishes.mcp === true ? await offerAgent(draft.settings, dialog) : wishes.mcp ? listProfiles(root) : [];
  const agents = { profiles, removes: wishes.mcp === 'remove' };
  return { access, rules, forever, agents, service: await chooseService(wishes.service, draft, dialog) };
}

async function offerAccess(root: string, dialog: Dialog): Promise<Step | undefined> {
  const blocked = blockedPath(root);
  if (!blocked) return undefined;
  const problem = `${root} belongs to user ${blocked.uid}, who cannot enter ${blocked.folders.join(', ')}.`;
  if (spawnSync('setfacl', ['--version']).error)
    throw new Refusal(`${problem}\nsetfacl can let that user through. Install the "acl" package, and run setup again.`);
  dialog.say('warn', problem, 'This lets that user pass through, but not list what is there:', blocked.fixLine);
  if (await dialog.confirm('Run it?')) return { argv: blocked.fix };
  throw new Refusal(`Nothing was changed. hermes-keeper cannot work until you run: sudo ${blocked.fixLine}`);
}

function hermesPlatforms({ settings }: Draft): string[] {
  return [...new Set(listProfiles(settings.root).flatMap((profile) => platformsWithHome(settings, profile)))];
}

function choosePlatform({ token }: ChatWishes, draft: Draft, dialog: Dialog): Promise<Way> {
  const all = Object.keys(PLATFORM_NAMES) as Platform[];
  const present = all.filter((platform) => hasBot(draft, [platform]));
  const choices: { value: Way; label: string }[] = (present.length === 0 || token ? all : present).map((value) => ({
    value,
    label: PLATFORM_NAMES[value],
  }));
  const homes = hermesPlatforms(draft).join(', ');
  if (present.length === 0 && homes)
    choices.push({ value: 'hermes', label: `Through Hermes (${homes}): alerts only, with no token` });
  if (present.length === 0) choices.push({ value: 'none', label: 'None: only run rules' });
  return dialog.choose({ message: 'Which chat platform?', flag: 'platform' }, choices);
}

async function sendThroughHermes(draft: Draft, dialog: Dialog): Promise<void> {
  const choices = hermesPlatforms(draft).map((value) => ({ value, label: value }));
  if (choices.length === 0) throw new Refusal('Hermes has no home channel. Send it /sethome, and run setup again.');
  const platform = await dialog.choose('On which platform?', choices);
  draft.set('KEEPER_HERMES_SEND', platform);
  dialog.say(
    'success',
    `Alerts go to Hermes's home channel on ${platform}, and name commands to run on this server.`,
    'Hermes adds each to that chat\'s history. "hermes-keeper doctor --test-post" sends a test.',
  );
}

/** A rule is consent to delete, so a script has to name it: `--yes` is not enough. */
async function offerRules(root: string, dialog: Dialog): Promise<boolean> {
  if (!dialog.interactive) return false;
  const rules = missingRecommended(root).map(({ summary }) => `- ${summary}`);
  if (rules.length === 0) {
    dialog.say('info', 'You have a rule of your own for each of the recommended ones.');
    return false;
  }
  dialog.say('info', 'Rules keep the disk free without waking you. These delete no conversation:', ...rules);
  return dialog.confirm('Set these rules?');
}

/** Whoever has a rule for the trash has answered this. */
async function offerForever(root: string, dialog: Dialog): Promise<boolean> {
  if (!dialog.interactive || readRules(root).rules.some(({ name, profile }) => name === 'trash' && !profile))
    return false;
  dialog.say(
    'info',
    'Pruned conversations go to the trash, where you can search, read and restore them.',
    'A copy takes about a sixth of the space that was freed. It expires after 30 days, unless you keep it.',
  );
  return dialog.confirm('Keep old conversations for ever?');
}

async function chooseService(wish: Wishes['service'], draft: Draft, dialog: Dialog): Promise<Agreed['service']> {
  const manager = serviceManager();
  if (!manager) return wish && 'print';
  const started = manager.started();
  if (!wish) return draft.changed.length > 0 && started.includes(manager.name) ? 'restart' : undefined;
  if (wish === 'print') return 'print';
  const others = started.filter((unit) => unit !== manager.name);
  if (others.length > 0)
    dialog.say('warn', `${others.join(', ')} is here already.`, 'If it has the same bot or data root, disable it.');
  const how = isRoot() || !manager.needsRoot ? '' : ' (It needs sudo.)';
  return wish === 'install' || (await dialog.confirm(`Start the bot now and at every boot?${how}`))
    ? 'install'
    : 'print';
}

async function apply(
  { access, rules, forever, agents, service }: Agreed,
  draft: Draft,
  dialog: Dialog,
): Promise<Reply> {
  const { root } = draft.settings;
  const { changed } = draft;
  if (access) runStep(access, dialog.interactive);
  draft.save();
  const blocks = changed.length > 0 ? [`Saved the settings in ${draft.path}.`] : [];
  if (access) blocks.push("The data root's owner can now reach it.");

  // The settings are saved, so from here on a step that fails is reported, and the others go on.
  const problems: string[] = [];
  const attempt = async (done: string, step: () => void | Promise<void>): Promise<boolean> => {
    try {
      await step();
      blocks.push(done);
      return true;
    } catch (error) {
      problems.push(...messageOf(error).split('\n'));
      return false;
    }
  };
  const rulesSet =
    rules &&
    (await attempt('Added the recommended rules that you lacked. "hermes-keeper rules" lists them.', () =>
      saveRules(root, missingRecommended(root)),
    ));
  if (forever)
    await attempt('The trash keeps its copies for ever.', () => saveRules(root, [{ name: 'trash', value: 'forever' }]));
  for (const profile of agents.profiles) {
    const done = `${agents.removes ? 'Took our tools out of' : 'Added our tools to'} ${configPath(profile)}. Restart Hermes.`;
    await attempt(done, () =>
      asOwner(root, () =>
        agents.removes ? saveMcpEntry(draft.settings, profile, undefined) : addAgentEntry(draft.settings, profile),
      ),
    );
  }
  if (agents.profiles.length > 0 && !agents.removes) blocks.push(WHO_CAN_READ);
  const manager = serviceManager();
  const steps = (service === 'restart' ? manager?.restart : manager?.install(draft.path)) ?? [];
  const running =
    manager &&
    (service === 'install' || service === 'restart') &&
    (await attempt(`The bot is running, as ${manager.name}.${hasBot(draft) ? ' Send it "help".' : ''}`, () => {
      for (const step of steps) runStep(step, dialog.interactive);
      return assertRunning(manager);
    }));

  const serve = [...PROGRAM, 'serve', '--settings', draft.path].map(shellWord).join(' ');
  const manual = manager
    ? ['To start the bot, now and at every boot, run:', ...steps.map(stepLine)]
    : ['There is no systemd here. To start the bot, run this, and have your system run it at boot:', serve];
  const next = service ? manual : changed.length > 0 ? ['If the bot is running, restart it.'] : [];
  blocks.push(...problems, ...(running ? [] : next));
  return {
    blocks: blocks.length > 0 ? blocks : ['Nothing was changed.'],
    outcome: problems.length > 0 ? 'partial' : 'done',
    data: { root, settingsFile: draft.path, changed, rules: rulesSet, service: running ? manager.name : null },
  };
}

function saveRules(root: string, rules: RuleLine[]): void {
  for (const { name, value } of rules) asOwner(root, () => saveRule(root, name, value));
}
