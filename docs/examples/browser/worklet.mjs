import { description, Network } from "./denoiser.mjs";

const OUTPUT = description.outputs[0].name;

class Denoiser extends AudioWorkletProcessor {
  constructor({ processorOptions }) {
    super();
    this.network = new Network(processorOptions.bytes);
    this.inputs = { noisy: null };
    this.sizes = { steps: 0 };
  }

  process(inputs, outputs) {
    if (inputs[0].length === 0) return true;
    this.inputs.noisy = inputs[0][0];
    this.sizes.steps = inputs[0][0].length;
    outputs[0][0].set(this.network.run(this.inputs, this.sizes)[OUTPUT]);
    return true;
  }
}

registerProcessor("denoiser", Denoiser);
