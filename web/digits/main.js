// Opens a device, and shows the classifier's answer as the drawing changes.

import init, { Classifier } from "./digits.js";
import { Pad } from "./pad.js";

const $ = (id) => document.getElementById(id);

async function open() {
  const [response] = await Promise.all([fetch("weights.safetensors"), init()]);
  if (!response.ok) throw new Error(`cannot fetch the weights (${response.status})`);
  const weights = new Uint8Array(await response.arrayBuffer());
  const named = new URLSearchParams(location.search).get("device");
  let note = "";
  const classifier = await Classifier.open(named ?? "wgpu", weights).catch((error) => {
    if (named) throw error;
    console.info(error);
    note = " This browser offers no usable WebGPU.";
    return Classifier.open("cpu", weights);
  });
  // A GPU compiles its kernels on their first use, which is better done before the first stroke.
  await classifier.classify(new Float32Array(64));
  $("status").textContent = `Running on ${classifier.device}.${note}`;
  return classifier;
}

function show(pixels, odds) {
  const seen = $("seen").getContext("2d");
  seen.reset();
  seen.fillStyle = getComputedStyle($("seen")).color;
  pixels?.forEach((ink, i) => {
    seen.globalAlpha = ink / 16;
    seen.fillRect(i % 8, Math.floor(i / 8), 1, 1);
  });
  const best = odds?.indexOf(Math.max(...odds));
  $("answer").value = best ?? "";
  $("odds").innerHTML = Array.from({ length: 10 }, (_, digit) => {
    const percent = 100 * (odds?.[digit] ?? 0);
    return `<li class="${digit === best ? "best" : ""}">
      <span>${digit}</span>
      <span class="bar" style="--share: ${percent}%"></span>
      <span>${odds ? `${Math.round(percent)}%` : ""}</span>
    </li>`;
  }).join("");
}

function fail(error) {
  $("status").textContent = String(error);
  $("status").className = "failed";
}

// Strokes come faster than answers, so only the latest drawing is read.
let [busy, stale] = [false, false];
async function update() {
  $("hint").hidden = pad.strokes.length > 0;
  stale = true;
  if (busy) return;
  $("answer").ariaBusy = busy = true;
  try {
    const classifier = await opened;
    while (stale) {
      stale = false;
      const pixels = pad.strokes.length > 0 ? pad.pixels() : null;
      show(pixels, pixels && (await classifier.classify(pixels)));
    }
  } catch (error) {
    fail(error);
  }
  $("answer").ariaBusy = busy = false;
}

const opened = open();
const pad = new Pad($("pad"), update);
$("clear").onclick = () => pad.clear();
show(null, null);
update();
