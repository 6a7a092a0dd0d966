/**
 * npm's `prepare` step: compiles the program, and fetches the compiler if it is not there.
 *
 * `npm install -g git+URL` needs more. npm clones the repository and runs a second `npm install` in the clone, to fetch
 * the build tools. That one inherits `-g`: it fetches nothing, and replaces the folder that is being installed with a
 * link to the clone, which is about to be deleted. So this puts a real folder back.
 * `bundleDependencies` in package.json makes npm unpack this package before the others, so that none of them is in that
 * folder when it is replaced.
 */
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, existsSync, lstatSync, mkdirSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';

const COMPILER = 'node_modules/typescript/bin/tsc';
const { env } = process;
const { name, bin, dependencies, devDependencies, bundleDependencies } = JSON.parse(
  readFileSync('package.json', 'utf8'),
);

function run(script, ...args) {
  const local = { ...env, npm_config_global: 'false', npm_config_location: 'project' };
  execFileSync(process.execPath, [script, ...args], { env: local, stdio: 'inherit' });
}

function unlinkClone() {
  const installed = join(env.npm_config_global_prefix, 'lib', 'node_modules', name);
  if (!lstatSync(installed, { throwIfNoEntry: false })?.isSymbolicLink()) return;
  if (realpathSync(installed) !== realpathSync('.')) return;
  rmSync(installed);
  mkdirSync(installed);
}

/** Into a folder of their own first, or npm would fetch every other dependency with them. */
function fetchTools() {
  const folder = resolve('.tools');
  const versions = { ...dependencies, ...devDependencies };
  const wanted = ['typescript', '@types/node', ...bundleDependencies].map((tool) => `${tool}@${versions[tool]}`);
  run(env.npm_execpath, 'install', '--prefix', folder, '--no-save', '--no-audit', '--ignore-scripts', ...wanted);
  cpSync(join(folder, 'node_modules'), 'node_modules', { recursive: true, force: false, verbatimSymlinks: true });
  rmSync(folder, { recursive: true });
}

// npm sets this variable for the second install alone. It runs `prepare` once more afterwards, before it packs the clone.
if (env._PACOTE_NO_PREPARE_ && env.npm_config_global === 'true') {
  unlinkClone();
} else {
  if (!existsSync(COMPILER)) fetchTools();
  run(COMPILER, '--noCheck');
  chmodSync(bin[name], 0o755);
}
