// Finding e-mail addresses, domains and URLs in text, as loosely as n8n does.
const pattern = (parts, flags) => new RegExp(parts.map((part) => part.source ?? part).join(''), flags);

const HOST = /(?:(?:[\w-]+\.)+(?:[a-z]{2,}|xn--[a-z\d]+)|localhost|\d{1,3}(?:\.\d{1,3}){3})/;
const SCHEME = /(?:https?|ftp):\/\//;
const AFTER_HOST = /(?::\d+)?(?:\/[^\s?]*)?(?:\?[^\s#]*)?(?:#\S*)?$/;
const WORD = /[^\s"(),.:;<>@[\\\]]+/;
const MAIL_HOST = /(\[\d{1,3}(?:\.\d{1,3}){3}\]|(?:[a-zA-Z\d-]+\.)+[a-zA-Z]{2,})/;

const EMAIL = pattern(['(?:', WORD, '(?:\\.', WORD, ')*|".+")@', MAIL_HOST]);
const DOMAIN = pattern(['^', HOST, AFTER_HOST], 'i');
const DOMAIN_IN_ADDRESS = pattern(['^(?:', SCHEME, ')?(?:mailto:)?(?://)?(', HOST, ')', AFTER_HOST], 'i');
const URL_IN_TEXT = pattern([SCHEME, HOST, /\S*/], 'i');
const WHOLE_URL = pattern(['^', URL_IN_TEXT, '$'], 'i');
const URL_PATH = /^[a-z][a-z\d+.-]*:\/\/(?!$)[^/?#]*([^?#]*)/i;

const findEmail = (text) => (text.includes('@') ? EMAIL.exec(text) : null);
const loneEmail = (text) => (text.includes(' ') ? null : findEmail(text));

export const ADDRESS_METHODS = {
  extractDomain: (text) => (loneEmail(text) ?? DOMAIN_IN_ADDRESS.exec(text))?.[1],
  extractEmail: (text) => findEmail(text)?.[0],
  extractUrl: (text) => URL_IN_TEXT.exec(text)?.[0],
  extractUrlPath: (text) => URL_PATH.exec(text)?.[1].replace(/^$/, '/'),
  isDomain: (text) => DOMAIN.test(text),
  isEmail: (text) => loneEmail(text) !== null,
  isUrl: (text) => WHOLE_URL.test(text),
};
