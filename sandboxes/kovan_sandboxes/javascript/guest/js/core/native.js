// What the runtime does for us: C functions in wasm, and `real-node/native.js` on Node. This takes them out of user
// code's reach.
export const { native } = globalThis;
delete globalThis.native;
