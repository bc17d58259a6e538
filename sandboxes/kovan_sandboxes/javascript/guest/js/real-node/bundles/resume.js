// What Node runs once it has read the start-up snapshot, in which main.js has left this function.
const { start } = globalThis;
delete globalThis.start;
start();
