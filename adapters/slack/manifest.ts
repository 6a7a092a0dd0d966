import type { Declaration } from '../../commands/command.js';
import { clip } from '../chat/fit.js';
import { chatCommands } from '../chat/platform.js';

const MAX_HINT_CHARS = 1000;

/** An app manifest to paste into Slack. It lets the bot hear its command, post and upload charts, and read nothing. */
export function slackManifest(slashCommand: string, commands: Declaration[]): object {
  const firstWords = new Set(chatCommands(commands).map(({ name }) => name.split(' ')[0]));
  return {
    display_information: {
      name: 'hermes-keeper',
      description: 'Warns before Hermes Agent fills its disk, and frees space',
    },
    features: {
      // Direct messages from the bot appear in this tab, and commands can be typed there.
      app_home: { messages_tab_enabled: true, messages_tab_read_only_enabled: false },
      bot_user: { display_name: 'hermes-keeper', always_online: false },
      slash_commands: [
        {
          command: slashCommand,
          description: 'See what fills the disk, and free space',
          usage_hint: clip([...firstWords].join(' | '), MAX_HINT_CHARS),
          should_escape: false,
        },
      ],
    },
    oauth_config: { scopes: { bot: ['commands', 'chat:write', 'files:write'] } },
    settings: { interactivity: { is_enabled: true }, socket_mode_enabled: true, token_rotation_enabled: false },
  };
}
