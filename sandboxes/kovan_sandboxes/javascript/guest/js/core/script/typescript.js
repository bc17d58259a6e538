// Sucrase removes types and keeps every line where it was. It checks none.
import { transform } from 'sucrase';

const OPTIONS = { transforms: ['typescript'], disableESTransforms: true };

/** TypeScript drops an import that the code does not use, but a session's later step may use it. */
export const stripTypes = (source, keepUnusedImports) => transform(source, { ...OPTIONS, keepUnusedImports }).code;
