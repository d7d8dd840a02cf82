#!/usr/bin/env bash
# Runs the whole example, and leaves its files in the current directory.
set -euo pipefail
example=$(dirname "${BASH_SOURCE[0]}")

echo "Training an LSTM on scikit-learn's digits"
python "$example/train.py"

echo "Compiling digits.onnx to digits.o and digits.h, and linking them into a C program"
benday compile digits.onnx --shape image=1,8,8 -o digits.o
"${CC:-cc}" -O2 -I. "$example/classify.c" digits.o -lm -o classify

./classify test-images.bin test-labels.bin
python "$example/compare.py"
