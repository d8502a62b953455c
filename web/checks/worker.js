// Runs one check off the page's thread, which the CPU backend would otherwise hold for minutes.

import init, { conformance, kernels } from "./checks.js";

// The module imports these.
for (const kind of ["say", "progress", "abandon"]) self[kind] = (line) => postMessage([kind, line]);

onunhandledrejection = ({ reason }) => abandon(reason?.stack ?? String(reason));
onmessage = async ({ data: { check, filter, pass, sample, part, parts } }) => {
  if (!(sample >= 1)) throw new Error(`cannot take one case in ${sample}`);
  if (!(1 <= part && +part <= +parts)) throw new Error(`there is no part ${part} of ${parts}`);
  await init();
  const run =
    check === "kernels" ? kernels(+sample) : conformance(check, filter, pass, +sample, +part, +parts);
  postMessage(["end", await run]);
};
