import { keeper } from '../../support/cli.js';
import { scratch, writeFiles } from '../../support/root.js';

test.each([
  ['/hermes', 'with no data root', () => `${scratch()}/gone`, {}],
  ['/keeper', "beside Hermes's own app", () => writeFiles(scratch(), { '.env': 'SLACK_BOT_TOKEN=xoxb-1\n' }), {}],
  ['/disk', 'when told to', scratch, { KEEPER_SLACK_COMMAND: 'Disk' }],
])('declares %s %s', async (name, _, root, env) => {
  const { features, oauth_config } = (await keeper(root(), ['slack-manifest'], { env })).json();
  expect(features.slash_commands.map(({ command }) => command)).toEqual([name]);
  expect(oauth_config.scopes).toEqual({ bot: ['commands', 'chat:write', 'files:write'] });
});
