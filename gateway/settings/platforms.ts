export { type PlatformSettings, variableOf } from '../settings.js';
