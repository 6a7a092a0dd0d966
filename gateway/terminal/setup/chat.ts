/** Sets up one chat platform: the bot, its admin, and the channel for alerts. Only the draft is changed. */
import { randomInt } from 'node:crypto';
import { type Adapter, type Channel, type Incoming, type Recipient, SILENT } from '../../../adapters/adapter.js';
import { loadAdapter } from '../../../adapters/load.js';
import { slackManifest } from '../../../adapters/slack/manifest.js';
import type { Platform } from '../../../commands/command.js';
import { freeSpace } from '../../../commands/disk/words.js';
import { help } from '../../../commands/help.js';
import { COMMANDS } from '../../../commands/registry.js';
import { within } from '../../../core/async.js';
import { Refusal, UsageError } from '../../../core/errors.js';
import { hermesPlatform } from '../../../core/home/platforms.js';
import { readDisk } from '../../../core/system/disk.js';
import { formatDuration, MINUTE } from '../../../core/units.js';
import { adapterOptions, sharesToken, slashCommandOf } from '../../platforms.js';
import { checkVariables, type PlatformSettings, required, variableOf } from '../../settings.js';
import type { Dialog } from './dialog.js';
import type { Draft } from './draft.js';

export const PLATFORM_NAMES: Record<Platform, string> = { telegram: 'Telegram', discord: 'Discord', slack: 'Slack' };

const CODE_LIFE_MS = 10 * MINUTE;

const STEPS: Record<Platform, string[]> = {
  telegram: ['1. Open https://t.me/BotFather and send /newbot', '2. Give it a name. It answers with a token.'],
  discord: [
    '1. Open https://discord.com/developers/applications',
    '2. Choose New Application.',
    '3. Under Bot, choose Reset Token, and copy it.',
  ],
  slack: [
    '1. Open https://api.slack.com/apps',
    '2. Choose Create New App, From a manifest, and paste the line below.',
    '3. Under Install App, install it. Copy the Bot User OAuth Token.',
    '4. Under Basic Information, make an App-Level Token with the scope',
    '   connections:write',
  ],
};

/** What to change. A value is the answer from a flag, and `true` means: ask. What is missing is asked anyway. */
export interface ChatWishes {
  token?: string | true;
  appToken?: string;
  apiUrl?: string;
  slackCommand?: string;
  admins?: string[] | true;
  channel?: string | true;
  testAlert?: boolean;
}

const channelText = ({ id, threadId }: Channel): string => (threadId ? `${id}:${threadId}` : id);

export class ChatSetup {
  private adapter?: Adapter;
  private botName = '';
  /** Where the one-time code came from. */
  private heardIn?: Incoming;
  /** As the service has it, if it is running. */
  private readonly before?: PlatformSettings;

  constructor(
    private readonly platform: Platform,
    private readonly draft: Draft,
    private readonly dialog: Dialog,
  ) {
    const { settings } = checkVariables({ HOME: process.env.HOME, ...draft.saved });
    this.before = settings?.platforms.find((own) => own.platform === platform);
  }

  async run(wishes: ChatWishes): Promise<void> {
    try {
      const adapter = await this.setUpBot(wishes);
      if (wishes.admins || (this.receives && this.own.admins.length === 0)) await this.addAdmin(adapter, wishes.admins);
      const channel = wishes.channel ?? (!this.before && !this.own.home ? true : undefined);
      if (channel) await this.pickChannel(channel);
      const moved = this.draft.changed.some((name) =>
        [this.name('BOT_TOKEN'), this.name('HOME_CHANNEL')].includes(name),
      );
      if (wishes.testAlert ?? (moved || !this.before)) await this.sendTestAlert(adapter);
    } finally {
      await this.adapter?.stop();
    }
  }

  private name(suffix: string): string {
    return variableOf(this.platform, suffix);
  }

  private get own(): PlatformSettings {
    return required(this.draft.check()).platforms.find(
      ({ platform }) => platform === this.platform,
    ) as PlatformSettings;
  }

  private get receives(): boolean {
    return this.own.receive ?? !sharesToken(this.draft.settings, this.own);
  }

  private has(secret: string): boolean {
    const names = [this.name(secret), this.name(`${secret}_FILE`)];
    return (
      names.some((name) => this.draft.get(name)) &&
      !this.draft.check().problems.some(({ name }) => names.includes(name))
    );
  }

  private async setUpBot({ token, appToken, apiUrl, slackCommand }: ChatWishes): Promise<Adapter> {
    const { draft, dialog } = this;
    if (this.platform !== 'slack' && (appToken || slackCommand))
      throw new UsageError('--app-token and --slack-command are for Slack only.');
    if (apiUrl) draft.adopt({ [this.name('API_URL')]: apiUrl });
    if (slackCommand) draft.set('KEEPER_SLACK_COMMAND', slackCommand);
    if (appToken) draft.set('KEEPER_SLACK_APP_TOKEN', appToken);
    if (typeof token === 'string') draft.set(this.name('BOT_TOKEN'), token);

    let asking = token === true || !this.has('BOT_TOKEN');
    if (asking && dialog.interactive) this.showSteps();
    for (let again = false; ; again = asking = true) {
      if (asking) await this.askSecret('BOT_TOKEN', 'Paste the bot token', 'token');
      if (this.platform === 'slack' && this.receives && ((asking && (again || !appToken)) || !this.has('APP_TOKEN')))
        await this.askSecret('APP_TOKEN', 'Paste the app-level token (xapp-…)', 'app-token');
      if (sharesToken(draft.settings, this.own) && this.own.receive !== false) {
        dialog.say(
          'warn',
          "That is Hermes's own bot. Sharing it, hermes-keeper can post alerts,",
          'but cannot take commands.',
        );
        if (dialog.interactive && !(await dialog.confirm('Use it for alerts only?'))) {
          if (this.platform === 'slack') draft.set('KEEPER_SLACK_APP_TOKEN', undefined);
          continue;
        }
        draft.set(this.name('RECEIVE'), undefined);
      }

      const adapter = await this.connect();
      const check = await adapter.check();
      if (check.ok) {
        this.botName = check.name;
        dialog.say('success', `${PLATFORM_NAMES[this.platform]} accepts the token, as ${check.name}.`);
        if (check.inviteUrl && this.own.botToken !== this.before?.botToken) {
          dialog.say('info', 'Open this link to add the bot to your server:');
          dialog.show(check.inviteUrl);
        }
        return adapter;
      }
      // The adapter's advice names a setting, which here is a question or a flag.
      const fix = check.fix.replace(/^Set KEEPER_\w+_TOKEN to /, 'Give setup ');
      if (!dialog.interactive) throw new Refusal(`${check.reason} ${fix}`);
      dialog.say('warn', check.reason, fix);
    }
  }

  private showSteps(): void {
    this.dialog.say('info', "Make a bot for hermes-keeper alone, apart from Hermes's:", ...STEPS[this.platform]);
    if (this.platform !== 'slack') return;
    // The app keeps this name, even if Hermes gets a Slack app later.
    const command = slashCommandOf(this.draft.settings);
    this.draft.set('KEEPER_SLACK_COMMAND', command);
    this.dialog.show(JSON.stringify(slackManifest(command, COMMANDS)));
  }

  private askSecret(suffix: string, message: string, flag: string): Promise<void> {
    return this.dialog.ask({ message, flag, secret: true }, (secret) => this.draft.set(this.name(suffix), secret));
  }

  private async connect(): Promise<Adapter> {
    await this.adapter?.stop();
    const log = { ...SILENT, warn: (message: string) => this.dialog.say('warn', message) };
    const options = adapterOptions(this.draft.settings, this.own, log);
    // Discord takes new commands slowly, and the code comes through this one.
    const commands = options.commands.toSorted((a, b) => Number(b.name === help.name) - Number(a.name === help.name));
    this.adapter = await loadAdapter(this.platform, { ...options, commands });
    return this.adapter;
  }

  private async addAdmin(adapter: Adapter, given: ChatWishes['admins']): Promise<void> {
    const name = this.name('ADMINS');
    const known = this.own.admins;
    const add = (...ids: string[]): void =>
      this.draft.set(name, [...new Set([...known, ...ids.map((id) => id.toUpperCase())])].join(','));
    // The service may be receiving on this token, and the two would take each other's messages.
    const inUse = known.length > 0 && this.before?.botToken === this.own.botToken;
    if (Array.isArray(given)) add(...given);
    else if (inUse || !this.receives || !this.dialog.interactive)
      await this.dialog.ask({ message: "The admin's user id (the running bot tells it to them)", flag: 'admin' }, add);
    else {
      this.heardIn = await this.hearCode(adapter);
      add(this.heardIn.userId);
    }
    this.dialog.say('success', `Admins: ${this.own.admins.join(', ')}.`);
  }

  /** Whoever sends the code can see this terminal. */
  private hearCode(adapter: Adapter): Promise<Incoming> {
    const code = String(randomInt(10 ** 7, 10 ** 8));
    const how: Record<Platform, string[]> = {
      telegram: [`Open https://t.me/${this.botName.replace('@', '')} and press Start. Then send:`, code],
      discord: ['In the channel where you want alerts, send:', `/help ${help.argument?.name.toLowerCase()}:${code}`],
      slack: [
        'In the channel where you want alerts, send /invite @hermes-keeper and then:',
        `${slashCommandOf(this.draft.settings)} ${code}`,
      ],
    };
    const [where = '', what = ''] = how[this.platform];
    this.dialog.say('info', 'This one-time code makes you the admin.', where, '', `    ${what}`, '', 'Waiting for it…');

    const heard = new Promise<Incoming>((resolve) => {
      let used = false;
      adapter.start({
        admits: () => false,
        receive(incoming, responder) {
          const { input } = incoming;
          if ('button' in input) return;
          const digits = ('text' in input ? input.text : input.argv.join('')).replace(/\D/g, '');
          if (used || digits !== code) {
            const hint = used ? 'Setup is not finished yet.' : 'Send the code that "hermes-keeper setup" shows.';
            void responder.whisper({ blocks: [hint] });
            return;
          }
          used = true;
          void responder.reply({ blocks: ['That is the code. Finish in the terminal.'] }).then(() => resolve(incoming));
        },
      });
    });
    return within(CODE_LIFE_MS, heard).catch(() => {
      throw new Refusal(
        `No code came in ${formatDuration(CODE_LIFE_MS)}. Run setup again, or pass --admin with your id.`,
      );
    });
  }

  private get hermesChannel(): Channel | undefined {
    const { settings } = this.draft;
    return hermesPlatform(settings, { name: 'default', home: settings.root }, this.platform).home;
  }

  private async pickChannel(given: string | true): Promise<void> {
    const set = (channel: string | undefined): void => this.draft.set(this.name('HOME_CHANNEL'), channel);
    if (given !== true) return set(given.toLowerCase() === 'hermes' ? undefined : given);

    const { heardIn, hermesChannel, own } = this;
    // On Telegram a private chat has its user's id.
    const [admin] = this.platform === 'telegram' ? own.admins : [];
    const nearest = heardIn ? channelText(heardIn.channel) : admin;
    const where = heardIn ? 'Where I sent the code' : `A private chat with ${admin}`;
    const unset = hermesChannel ? `Hermes's home channel (${channelText(hermesChannel)})` : 'To each admin, directly';
    const choice = await this.dialog.choose<string | undefined | true>('Where should alerts go?', [
      ...(nearest ? [{ value: nearest, label: where }] : []),
      ...(hermesChannel || own.admins.length > 0 ? [{ value: undefined, label: unset }] : []),
      { value: true, label: 'Another channel' },
    ]);
    if (choice === true) await this.dialog.ask({ message: "The channel's id", flag: 'channel' }, set);
    else set(choice);
  }

  private async sendTestAlert(adapter: Adapter): Promise<void> {
    const { root, host } = this.draft.settings;
    const blocks = ['Test alert: disk warnings will arrive here.', `${host} has ${freeSpace(readDisk(root))}.`];
    for (;;) {
      const channel = this.own.home ?? this.hermesChannel;
      const [userId] = this.own.admins;
      const target: Recipient | undefined = channel ? { channel } : userId ? { userId } : undefined;
      const delivery = target && (await adapter.post(target, { blocks }));
      if (delivery?.status === 'delivered') return this.dialog.say('success', 'The test alert was delivered.');
      const why = delivery ? [delivery.reason, ...('fix' in delivery ? [delivery.fix] : [])] : ['There is no channel.'];
      if (!this.dialog.interactive)
        throw new Refusal(`The test alert was not delivered, so nothing was saved. ${why.join(' ')}`);
      this.dialog.say('warn', 'The test alert was not delivered.', ...why);
      const next = await this.dialog.choose('What now?', [
        { value: 'again', label: 'Try again' },
        { value: 'move', label: 'Send alerts somewhere else' },
        { value: 'skip', label: 'Go on without it' },
      ]);
      if (next === 'skip') return;
      if (next === 'move') await this.pickChannel(true);
    }
  }
}
