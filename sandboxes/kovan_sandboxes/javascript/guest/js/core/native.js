// The guest's C functions. This module runs first, and takes them out of user code's reach.
export const { native } = globalThis;
delete globalThis.native;
