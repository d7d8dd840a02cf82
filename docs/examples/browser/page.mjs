import { description, load } from "./denoiser.mjs";

const SHOWN = 384;
const OUTPUT = description.outputs[0].name;
const element = (id) => document.getElementById(id);
const gaussian = () =>
  Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());

// The picture comes from a stream on this thread.
const denoiser = await load();
const [clean, noisy, denoised] = [0, 1, 2].map(() => new Float32Array(SHOWN));
let phase = 0;
let noiseBefore = 0;
let noiseAfter = 0;

function advance() {
  const [pitch, noise] = [element("pitch").valueAsNumber, element("noise").valueAsNumber];
  for (const signal of [clean, noisy, denoised]) signal.copyWithin(0, 2);
  for (let i = SHOWN - 2; i < SHOWN; ++i) {
    clean[i] = Math.sin((phase += pitch));
    noisy[i] = clean[i] + noise * gaussian();
    denoised.set(denoiser.run({ noisy: noisy.subarray(i, i + 1) }, { steps: 1 })[OUTPUT], i);
    noiseBefore = 0.998 * noiseBefore + (noisy[i] - clean[i]) ** 2;
    noiseAfter = 0.998 * noiseAfter + (denoised[i] - clean[i]) ** 2;
  }
}

function draw() {
  advance();
  const { width, height } = element("scope");
  const pen = element("scope").getContext("2d");
  pen.clearRect(0, 0, width, height);
  for (const [signal, strokeStyle, lineWidth] of [
    [noisy, "#bbb", 2],
    [denoised, "#1565c0", 4],
  ]) {
    Object.assign(pen, { strokeStyle, lineWidth }).beginPath();
    signal.forEach((y, i) => pen.lineTo((i * width) / (SHOWN - 1), height * (0.5 - y / 4.5)));
    pen.stroke();
  }
  const gain = 10 * Math.log10(noiseBefore / noiseAfter);
  element("gain").textContent = `The noise falls by ${gain.toFixed(1)} dB.`;
  requestAnimationFrame(draw);
}

for (let i = 0; i < SHOWN; ++i) advance();
draw();

// The sound comes from another stream, on the audio thread.
async function startSound() {
  const audio = new AudioContext();
  await audio.audioWorklet.addModule("worklet.mjs");
  // A worklet cannot fetch, so it is handed the module.
  const bytes = await (await fetch("denoiser.wasm")).arrayBuffer();
  const worklet = new AudioWorkletNode(audio, "denoiser", { processorOptions: { bytes } });

  const buffer = new AudioBuffer({ length: 4 * audio.sampleRate, sampleRate: audio.sampleRate });
  buffer.copyToChannel(new Float32Array(buffer.length).map(gaussian), 0);
  const [tone, hiss] = [
    new OscillatorNode(audio),
    new AudioBufferSourceNode(audio, { buffer, loop: true }),
  ];
  const [noise, mix, dry, wet] = [0, 1, 2, 3].map(() => new GainNode(audio));
  tone.connect(mix);
  hiss.connect(noise).connect(mix);
  mix.connect(dry).connect(audio.destination);
  mix.connect(worklet).connect(wet).connect(audio.destination);

  function follow() {
    tone.frequency.value = (element("pitch").valueAsNumber * audio.sampleRate) / (2 * Math.PI);
    noise.gain.value = element("noise").valueAsNumber;
    [wet.gain.value, dry.gain.value] = element("denoise").checked ? [0.1, 0] : [0, 0.1];
  }
  document.addEventListener("input", follow);
  follow();
  tone.start();
  hiss.start();
  return audio;
}

let sound;
element("listen").onclick = async ({ target }) => {
  const plays = target.textContent === "Listen";
  const audio = await (sound ??= startSound());
  await (plays ? audio.resume() : audio.suspend());
  target.textContent = plays ? "Stop" : "Listen";
};
