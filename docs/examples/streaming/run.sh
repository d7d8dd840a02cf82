#!/usr/bin/env bash
# Runs the whole example, and leaves its files in the current directory.
set -euo pipefail
example=$(dirname "${BASH_SOURCE[0]}")

python "$example/denoise.py"

benday compile denoiser.onnx --shape noisy=steps:128,1,1 --carry-all -o denoiser.o
"${CC:-cc}" -O2 -I. "$example/filter.c" denoiser.o -lm -o filter
./filter <noisy.f32 >from-c.f32
echo "The C program has written from-c.f32"
