export async function perform(job, link) {
  return { job, items: link.items, answer: await link.call('echo', [job]) };
}
