export { stripTypes } from '../../core/script/typescript.js';
