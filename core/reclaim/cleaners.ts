export { LEFTOVERS as CLEANERS } from '../cleaners/leftovers.js';
