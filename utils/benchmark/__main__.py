"""Checks each of benday's results, then times it against its peers, interleaved in one run.

A ratio is the best peer's time over benday's, so above 1 benday is faster.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

import torch

import benday

from . import (
    avx2,
    bfloat16,
    chart,
    contests,
    costs,
    downloads,
    growth,
    keras_models,
    modules,
    ncnn_models,
    operators,
    optional_peers,
    quantised,
    real_models,
    scaling,
    stand_in,
    streams,
    tflite_models,
    tilings,
    varying,
    wasm,
    workloads,
)
from .timing import measure_peak, time_interleaved

GROUPS = workloads.GROUPS | {"models": real_models.names(), "ncnn": real_models.names("ncnn")}
GROUPS["keras"] = keras_models.names()
GROUPS["tflite"] = tflite_models.NAMES
GROUPS["quantised"] = quantised.NAMES
GROUPS["varying"] = varying.NAMES
GROUPS["downloads"] = downloads.NAMES
REPORTS = ["scaling", "costs", "growth", "open-sizes", "streams", "stand-in", "wasm"]
REPORTS += ["modules", "operators", "bfloat16", "tilings"]
PEERS = ["ONNX Runtime", "PyTorch", "torch.compile", "LiteRT", *optional_peers.PEERS]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("utils/bench", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"networks, or groups: {', '.join([*GROUPS, *REPORTS])}",
    )
    parser.add_argument("--size", type=float, default=1.0, help="stretches the workloads' widths")
    parser.add_argument("--threads", type=int, default=1, help="for benday and its peers alike")
    parser.add_argument("--rounds", type=int, default=15, help="the turns that each one gets")
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        choices=optional_peers.PEERS,
        help="an optional peer",
    )
    parser.add_argument("--avx2", action="store_true", help="hides what else the CPU has from all")
    parser.add_argument(
        "--match",
        default="",
        metavar="REGEX",
        help="chooses among the operators, or the networks of tilings",
    )
    parser.add_argument(
        "--machine",
        action="append",
        default=[],
        metavar="NAME=NUMBER",
        help="for tilings, replaces a constant of the cost model",
    )
    parser.add_argument("--chart", type=Path, metavar="OUT.svg", help="also draw the ratios")
    arguments = parser.parse_args()
    known = [*GROUPS, *(name for names in GROUPS.values() for name in names)]
    known += [*REPORTS, *scaling.COMPARISONS]
    for name in arguments.names:
        if name not in known:
            parser.error(f"there is no {name}; choose from {', '.join(known)}")
    return arguments


def print_row(name: str, *cells: str) -> None:
    print(f"{name:24}" + "".join(f"{cell:>14}" for cell in cells), flush=True)


def prepare(group: str, name: str, folder: Path, arguments: argparse.Namespace) -> contests.Contest:
    others = [peer for peer in optional_peers.PEERS if peer not in arguments.without]
    if group == "models":
        return contests.real_model(name, arguments.threads, others)
    if group == "ncnn":
        return ncnn_models.contest(name, arguments.threads)
    if group == "keras":
        return keras_models.contest(name, folder, arguments.threads)
    if group == "tflite":
        return tflite_models.contest(name, arguments.threads)
    if group == "quantised":
        return quantised.contest(name, folder, arguments.size, arguments.threads)
    if group == "varying":
        return varying.contest(name, folder, arguments.size, arguments.threads)
    if group == "downloads":
        return varying.downloaded_contest(name, arguments.threads)
    if group == "train":
        return contests.training(name, folder, arguments.size, arguments.threads)
    return contests.inference(name, folder, arguments.size, arguments.threads, others)


def race(
    name: str, contest: contests.Contest, peak: float, arguments: argparse.Namespace
) -> float | None:
    """Prints a row of the table, and returns its ratio if there is a peer."""
    calls = [contest.call, *(call for calls in contest.peers.values() for call in calls)]
    with torch.inference_mode(name not in GROUPS["train"]):
        times = iter(time_interleaved(calls, arguments.rounds, arguments.threads))
    ours = next(times)
    theirs = {peer: min(next(times) for _ in calls) for peer, calls in contest.peers.items()}
    ratio = min(theirs.values()) / ours if theirs else None
    print_row(
        name,
        f"{ours * 1e6:,.1f}",
        *(f"{theirs[peer] * 1e6:,.1f}" if peer in theirs else "-" for peer in PEERS),
        f"{ratio:.2f}" if ratio else "-",
        f"{contest.flops / ours / (peak * arguments.threads):.0%}" if contest.flops else "-",
        f"{contest.compile_seconds:.2f}",
        str(contest.compilations),
    )
    if contest.remark:
        print(f"  {contest.remark}")
    return ratio


def print_scaling(arguments: argparse.Namespace) -> None:
    wanted = set(arguments.names or ["scaling"])
    if names := [name for name in scaling.COMPARISONS if {name, "scaling"} & wanted]:
        print_row("ns a step", "benday", "its baseline", "cost")
    for name in names:
        ours, baseline = scaling.nanoseconds_per_step(name, arguments.size, arguments.rounds)
        print_row(name, f"{ours:,.1f}", f"{baseline:,.1f}", f"{ours / baseline:.2f}")


def main(folder: Path) -> int:
    arguments = parse_arguments()
    if arguments.avx2 and not avx2.is_in_force():
        return avx2.run_again(folder)
    torch.set_num_threads(arguments.threads)
    peak = measure_peak(folder)
    print(
        f"peak {peak / 1e9:.1f} GFLOP/s a core, threads {arguments.threads}, size {arguments.size}"
    )
    print_row("microseconds", "benday", *PEERS, "ratio", "of peak", "compile, s", "compiles")

    failures = 0
    results: dict[str, dict[str, float]] = {}
    for group, names in GROUPS.items():
        chosen = [n for n in names if not arguments.names or {n, group} & set(arguments.names)]
        ratios = {}
        for name in chosen:
            try:
                contest = prepare(group, name, folder, arguments)
            except (benday.Error, AssertionError) as error:
                print(f"{name:24}FAILED: {error}")
                failures += 1
            else:
                if ratio := race(name, contest, peak, arguments):
                    ratios[name] = ratio
        if ratios:
            results[group] = ratios
            worst = min(ratios, key=ratios.__getitem__)
            print(
                f"{group} ({len(ratios)} of {len(names)}): "
                f"geometric mean {statistics.geometric_mean(ratios.values()):.2f}, "
                f"worst {ratios[worst]:.2f} ({worst})\n"
            )
    if arguments.chart:
        arguments.chart.write_text(chart.draw(results))
    print_scaling(arguments)
    if "costs" in (arguments.names or ["costs"]):
        costs.report(folder, arguments.size, arguments.rounds, print_row)
    if "open-sizes" in (arguments.names or ["open-sizes"]):
        varying.report_open_sizes(folder, arguments.size, arguments.rounds, print_row)
    if "streams" in (arguments.names or ["streams"]):
        streams.report(folder, arguments.size, arguments.rounds, print_row)
    if "stand-in" in (arguments.names or ["stand-in"]):
        stand_in.report(arguments.rounds, print_row)
    if "wasm" in arguments.names:
        wasm.report(folder, arguments.size, arguments.rounds, print_row)
    if "bfloat16" in arguments.names:
        bfloat16.report(folder, arguments.size, arguments.rounds, print_row)
    if "tilings" in arguments.names:
        tilings.report(folder, arguments.size, arguments.match, arguments.machine)
    if "modules" in arguments.names:
        modules.report(folder, arguments.size, arguments.rounds, print_row)
    if "operators" in arguments.names:
        failures += operators.report(arguments.match, arguments.rounds)
    if "growth" in arguments.names:
        growth.report(folder, arguments.size, print_row)
    if not GROUPS["models"]:
        print(f"models: skipped, since {real_models.SHARED} is absent; set BENDAY_SHARED")
    return 1 if failures else 0


if __name__ == "__main__":
    os.environ["BENDAY_CACHE_BYTES"] = "0"  # Compile times are cold.
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
