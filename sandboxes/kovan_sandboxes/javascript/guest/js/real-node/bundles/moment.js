// The same moment as `require('moment')` gives in wasm.
import moment from 'moment-for-code/min/moment-with-locales.js';

moment.suppressDeprecationWarnings = true;

export default moment;
