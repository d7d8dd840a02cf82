// The rest is the same for every network. It also runs in an AudioWorklet, where the collector must
// find nothing to do: what a call passes through makes no object, iterator or BigInt.

const ALIGNMENT = 64;
const BAD_EXTENT = 2;
const PAGE_BYTES = 65536;
const MOST_KEPT_VIEWS = 4096;

// For the formulas of sizes.
const { max, min } = Math;
const floordiv = (size, divisor) => Math.floor(size / divisor);

const portOf = ({ Kind, room, at, ...port }) => port;

export const description = {
  inputs: network.inputs.map(portOf),
  outputs: network.outputs.map(portOf),
  sizes: network.sizes.map((size) => ({ ...size })),
  delay: network.delay,
};

export class StatusError extends Error {
  constructor(status, detail) {
    const { code, message } = network.statuses.find((each) => each.status === status);
    super(`${network.name}: ${message}${detail ? `: ${detail}` : ""}`);
    Object.assign(this, { name: "StatusError", status, code });
  }
}

function check(status) {
  if (status !== 0) throw new StatusError(status);
}

// Without a prototype, "__proto__" and "toString" are names like any other.
function byName(items, valueOf) {
  const entries = items.map((item) => [item.name, valueOf(item)]);
  return Object.setPrototypeOf(Object.fromEntries(entries), null);
}

function bytesOf(data) {
  if (ArrayBuffer.isView(data))
    return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (data?.[Symbol.toStringTag]?.endsWith("ArrayBuffer")) return new Uint8Array(data);
  return null;
}

function requireArray(array, role, { name, Kind }, count) {
  const kind = array?.[Symbol.toStringTag];
  if (kind !== Kind.name && !(kind === "Uint8ClampedArray" && Kind === Uint8Array))
    throw new TypeError(`${network.name}: give the ${role} "${name}" as a ${Kind.name}`);
  if (array.length !== count)
    throw new RangeError(
      `${network.name}: the ${role} "${name}" has ${array.length} elements, and needs ${count}`,
    );
}

// One function of the C interface, and its tensors.
class Entry {
  constructor(entry, owner, exports, context) {
    const { buffer } = exports.memory;
    const placed = (ports) => (each) => ({
      ...ports.find((port) => port.name === each.name),
      ...each,
    });
    this.call = exports[`${network.name}_${entry.name}_array`];
    this.owner = owner;
    this.context = context;
    this.words = new Int32Array(buffer, context, network.shelvesAt / 4);
    this.sizes = new Int32Array(buffer, context + network.sizesAt, 2 * network.sizes.length);
    network.sizes.forEach(({ bound }, i) => (this.sizes[2 * i] = bound));
    this.inputs = entry.inputs.map(placed(network.inputs));
    this.outputs = entry.outputs.map(placed(network.outputs));
    for (const output of this.outputs)
      Object.assign(output, { length: output.room, views: new Map() });
    this.results = byName(this.outputs, ({ name }) => owner.outputs[name]);
    this.pointers = context + entry.pointersAt;
    const pointers = [...this.inputs, ...this.outputs].map(({ at }) => context + at);
    new Uint32Array(buffer, this.pointers, pointers.length).set(pointers);
  }

  setSizes(sizes) {
    for (let i = 0; i < network.givenSizes; ++i) {
      const { name, bound } = network.sizes[i];
      const size = sizes?.[name];
      if (!Number.isInteger(size))
        throw new TypeError(`${network.name}: give the size "${name}" as a whole number`);
      if (size < 0 || size > bound)
        throw new StatusError(BAD_EXTENT, `"${name}" is ${size}, and its bound is ${bound}`);
      this.sizes[2 * i] = size;
    }
  }

  compute() {
    const { context, outputs } = this;
    check(
      this.call(context, context + network.shelvesAt, context + network.sizesAt, this.pointers),
    );
    for (let i = 0; i < outputs.length; ++i) {
      const { name, axes } = outputs[i];
      const shape = this.owner.shapes[name];
      let length = 1;
      for (let axis = 0; axis < axes.length; ++axis) {
        const size = axes[axis];
        length *= shape[axis] = typeof size === "number" ? size : this.words[size.at >> 2];
      }
      outputs[i].length = length;
    }
  }

  runInPlace(sizes) {
    this.setSizes(sizes);
    this.compute();
  }

  run(arrays, sizes) {
    const { inputs, outputs, owner, results } = this;
    this.setSizes(sizes);
    for (let i = 0; i < inputs.length; ++i) {
      const array = arrays?.[inputs[i].name];
      requireArray(array, "input", inputs[i], inputs[i].count(this.sizes));
      owner.inputs[inputs[i].name].set(array);
    }
    this.compute();
    for (let i = 0; i < outputs.length; ++i) {
      const { name, length, room, views } = outputs[i];
      let view = length === room ? owner.outputs[name] : views.get(length);
      if (!view) {
        if (views.size === MOST_KEPT_VIEWS) views.clear();
        views.set(length, (view = owner.outputs[name].subarray(0, length)));
      }
      results[name] = view;
    }
    return results;
  }
}

export class Network {
  #exports;
  #context;
  #stage;
  #reset;
  #run;
  #predict;

  // A page may refuse to make a large instance at once, so `load` brings its own.
  constructor(source, instance) {
    const module = source instanceof WebAssembly.Module ? source : new WebAssembly.Module(source);
    if (WebAssembly.Module.customSections(module, network.tag).length === 0)
      throw new Error(
        `${network.name}: this .mjs file was written for another .wasm file; use the two of one compile`,
      );
    const exports = (this.#exports = (instance ?? new WebAssembly.Instance(module)).exports);
    const { memory, __heap_base: heap } = exports;
    const context = (this.#context = Math.ceil((heap.value >>> 0) / ALIGNMENT) * ALIGNMENT);
    // It never grows again, as that would empty every view of it.
    const missingBytes = context + network.bytes - memory.buffer.byteLength;
    memory.grow(max(0, Math.ceil(missingBytes / PAGE_BYTES)));
    const view = ({ Kind, at, room }) => new Kind(memory.buffer, context + at, room);
    this.inputs = Object.freeze(byName(network.inputs, view));
    this.outputs = Object.freeze(byName(network.outputs, view));
    this.state = Object.freeze(byName(network.states, view));
    this.shapes = byName(network.outputs, ({ shape }) =>
      shape.map((size) => (typeof size === "number" ? size : 0)),
    );
    this.#stage = view({ Kind: Uint8Array, at: network.stageAt, room: network.stageBytes });
    [this.#run, this.#predict] = network.entries.map(
      (entry) => new Entry(entry, this, exports, context),
    );
    this.#reset = exports[`${network.name}_reset`];
    check(exports[`${network.name}_init`](context));
  }

  run(inputs, sizes) {
    return this.#run.run(inputs, sizes);
  }

  runInPlace(sizes) {
    this.#run.runInPlace(sizes);
  }

  predict(inputs, sizes) {
    return (this.#predict ?? lacks("--optimizer")).run(inputs, sizes);
  }

  predictInPlace(sizes) {
    (this.#predict ?? lacks("--optimizer")).runInPlace(sizes);
  }

  reset() {
    this.#reset(this.#context);
  }

  setLearningRate(rate) {
    check(this.#function("set_learning_rate", "--optimizer")(this.#context, rate));
  }

  saveState() {
    const save = this.#function(this.#predict ? "save" : "save_state", "--stream or --optimizer");
    check(save(this.#context, this.#stage.byteOffset));
    return this.#stage.slice(0, network.savedBytes);
  }

  loadState(saved) {
    const load = this.#function(this.#predict ? "load" : "load_state", "--stream or --optimizer");
    check(load(this.#context, this.#stage.byteOffset, this.#stageFile(saved)));
  }

  setWeights(weights) {
    const use = this.#function("set_weights", "--loadable-weights");
    if (weights === null) return check(use(this.#context, 0));
    const prepared = this.#context + network.preparedAt;
    check(
      bytesOf(weights)
        ? this.#function("prepare_saved")(
            prepared,
            this.#stage.byteOffset,
            this.#stageFile(weights),
          )
        : this.#function("prepare")(prepared, this.#stageWeights(weights)),
    );
    check(use(this.#context, prepared));
  }

  #function(name, flag) {
    return this.#exports[`${network.name}_${name}`] ?? lacks(flag);
  }

  // Gives the length, as an int64_t.
  #stageFile(data) {
    const bytes = bytesOf(data)?.subarray(0, network.stageBytes);
    if (!bytes) throw new TypeError(`${network.name}: give an ArrayBuffer, or a view of one`);
    this.#stage.set(bytes);
    return BigInt(bytes.length);
  }

  // Gives the address of a list of their addresses.
  #stageWeights(arrays) {
    const { buffer, byteOffset } = this.#stage;
    const list = new Uint32Array(buffer, this.#context + network.weightPointersAt);
    let end = 0;
    network.weights.forEach((weight, i) => {
      const array = arrays?.[weight.name];
      requireArray(array, "weight", weight, weight.room);
      this.#stage.set(bytesOf(array), end);
      list[i] = byteOffset + end;
      end += array.byteLength;
    });
    return list.byteOffset;
  }
}

function lacks(flag) {
  throw new Error(`${network.name}: that needs a network that was compiled with ${flag}`);
}

async function read(place) {
  const isRemote = /^(https?|blob|data):/.test(place);
  if (isRemote || !globalThis.process?.versions?.node) return fetch(place);
  const { readFile } = await import(
    /* webpackIgnore: true */ /* @vite-ignore */ "node:fs/promises"
  );
  return readFile(/^file:/.test(place) ? new URL(place) : place);
}

export async function load(source = defaultUrl()) {
  if (typeof source === "string" || source?.href) source = await read(String(source));
  if (source?.arrayBuffer) {
    if (source.ok === false)
      throw new Error(`${network.name}: cannot fetch ${source.url}: status ${source.status}`);
    source = await source.arrayBuffer();
  }
  const module = source instanceof WebAssembly.Module ? source : await WebAssembly.compile(source);
  return new Network(module, await WebAssembly.instantiate(module));
}
