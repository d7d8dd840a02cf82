#!/usr/bin/env bash
# Trains the denoiser of the streaming example, and leaves a page for it in the current directory.
set -euo pipefail
example=$(dirname "${BASH_SOURCE[0]}")

python "$example/../streaming/denoise.py"
benday compile denoiser.onnx --shape noisy=steps:128,1,1 --stream --target wasm32 -o denoiser.wasm
[[ $example -ef . ]] || cp "$example"/{index.html,page.mjs,worklet.mjs} .
echo "Now run: python -m http.server --bind 127.0.0.1"
