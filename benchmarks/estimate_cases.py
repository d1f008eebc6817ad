"""Published timings, each with a launch of a kernel of ours that makes the same accesses.

A source is either fitted to or held out, whole. The split was fixed before any estimate was compared with
a timing. docs/reference/estimate.md lists the sources in full.
"""

from typing import NamedTuple


class Launch(NamedTuple):
    file: str  # In estimate_kernels/.
    kernel: str
    grid: object
    block: object
    n: int  # The first argument.
    dtype: str
    lengths: tuple[int, ...]  # Of the arrays that follow it.


class Case(NamedTuple):
    name: str
    measured_ms: float
    launches: tuple[Launch, ...]  # Of several, the source timed each and gave the best.


class Source(NamedTuple):
    """Its cases do the same job on the same GPU, so they can be ranked."""

    name: str
    gpu: str
    cases: list[Case]


def case(name, measured_ms, *launches):
    return Case(name, measured_ms, launches)


def product(kernel, n, tile, block, dtype="f4"):
    return Launch("products.cu", kernel, (n // tile, n // tile), block, n, dtype, (n * n,) * 3)


def stream(kernel, grid, block, n, dtype, *lengths):
    return Launch("streams.cu", kernel, grid, block, n, dtype, lengths)


def transpose(kernel, n, tile, block):
    return stream(kernel, (n // tile, n // tile), block, n, "f4", n * n, n * n)


def products(n, **gflops):
    steps = {
        "strided": ("direct<true>", n, 32, (32, 32)),
        "coalesced": ("direct<false>", n, 32, (32, 32)),
        "shared": ("tiled<32, 32, 1, 1>", n, 32, 1024),
        "column_tiles": ("tiled<64, 8, 8, 1>", n, 64, 512),
        "square_tiles": ("tiled<128, 8, 8, 8>", n, 128, 256),
        "vectorised": ("vectorised", n, 128, 256),
    }
    return [case(name, 2e-6 * n**3 / rate, product(*steps[name])) for name, rate in gflops.items()]


def tree_sums(**microseconds):
    n, trees = 1 << 25, ["by_remainder", "strided", "sequential", "last_warp_unrolled"]
    steps = {
        "by_remainder": ("by_remainder", 1),
        "strided": ("strided", 1),
        "sequential": ("sequential", 1),
        "two_loads": ("sequential", 2),
        "last_warp": ("last_warp_unrolled", 2),
    }

    def launch(tree, loads):
        blocks = n // (256 * loads)
        return stream(f"tree_sum<{trees.index(tree)}, {loads}>", blocks, 256, n, "f4", n, blocks)

    return [case(name, time / 1000, launch(*steps[name])) for name, time in microseconds.items()]


def line_sums(rows_ms, columns_ms):
    n = 16384
    return [
        case(name, time, stream(f"line_sums<{of_rows}>", 64, 256, n, "f4", n * n, n))
        for name, time, of_rows in [("rows", rows_ms, "true"), ("columns", columns_ms, "false")]
    ]


def thread_sums(loads, blocks, gb_s):
    """The source gives a rate and no size, so this is the time for an array of ours."""
    n = 80 << 17
    launch = stream(f"thread_sums<{loads}>", blocks, 128, n, "f8", n, blocks * 128)
    return case(f"{blocks} blocks, {loads} in flight", 8e-6 * n / gb_s, launch)


def tensor(name, measured_ms, copying):
    """The source tuned the tile. These are the three of its candidates that differ in kind."""
    tiles = [(32, 32), (64, 32)] + ([(32, 64)] if copying.startswith("8") else [])
    launches = (
        product(f"tensor<{copying}, {depth}, {side}>", 4096, 128, 32 * (128 // side) ** 2, "f2")
        for depth, side in tiles
    )
    return case(name, measured_ms, *launches)


def layer_norm(block, gb_s):
    rows, n = 8192, 768
    launch = stream("layer_norm", rows * 32 // block, block, n, "f4", rows * n, 2 * n, rows * n)
    return [case("warp for each row", 8e-6 * rows * n / gb_s, launch)]


M = 1 << 20
FITTED = [
    Source("Nsight Compute: coalescing", "RTX A4500", [
        case("triples", 0.0899, stream("shift<3>", 4096, 256, 1, "f8", 3 * M, 3 * M)),
        case("singles", 0.0897, stream("shift<1>", 3 * 4096, 256, 1, "f8", 3 * M, 3 * M)),
    ]),
    Source("Nsight Compute: bank conflicts", "RTX A4500", [
        case("tiled", 1.421, transpose("turn_tile<32, 8>", 8192, 32, (32, 8))),
        case("padded", 0.998, transpose("turn_tile<33, 8>", 8192, 32, (32, 8))),
    ]),
    Source("siboehm: products", "RTX A6000", products(
        4096, strided=309, coalesced=1986.5, shared=2980.3, column_tiles=8474.7, square_tiles=15971.7,
        vectorised=18237.3,
    )),
    Source("Liu-xiandong: sums", "V100 SXM2", tree_sums(
        by_remainder=804.187, strided=506.365, sequential=397.886, two_loads=213.182, last_warp=169.215,
    )),
    Source("shze: atomics", "A10", [
        case("atomic for each value", 28.93, stream("atomic_sum", 8 * M // 256, 256, 8 * M, "f4", 8 * M, 1)),
        case("atomic for each block", 0.08573, stream("grid_sum", 640, 256, 8 * M, "f4", 8 * M, 1)),
    ]),
    Source("gpu-benches: occupancy", "V100 PCIe", [
        thread_sums(1, 16, 46.8), thread_sums(1, 80, 227.6), thread_sums(1, 320, 680.6),
        thread_sums(1, 1280, 878.9), thread_sums(4, 16, 158.6), thread_sums(4, 80, 629.1),
    ]),
    Source("ayush-os: transposes", "A100 40GB", [
        case("strided stores", 0.161143, transpose("turn_directly<true>", 4096, 16, (16, 16))),
        case("strided loads", 0.143597, transpose("turn_directly<false>", 4096, 16, (16, 16))),
    ]),
]  # fmt: skip

HELD_OUT = [
    Source("wangzyon: products", "RTX 3090", products(
        5120, coalesced=2262.168, shared=4216.536, column_tiles=7809.629, square_tiles=12251.3,
        vectorised=13161.49,
    )),
    Source("siboehm's kernels, rerun", "RTX 4090", products(
        4096, strided=673.5, coalesced=5217.8, shared=6481.4, column_tiles=19308, square_tiles=35636.5,
        vectorised=42464.2,
    )),
    Source("rtferraz: product", "L4", products(4096, shared=1624)),
    Source("alexghergh: product", "H100 PCIe", [
        case("coalesced", 51.93, product("direct<false>", 4096, 16, (16, 16))),
    ]),
    Source("yencal: tensor cores", "A100 40GB", [
        tensor("scalar copies", 3.23, "1, false, 0"), tensor("vector copies", 1.85, "8, false, 0"),
        tensor("cp.async", 1.66, "8, true, 0"), tensor("padded", 0.89, "8, true, 8"),
    ]),
    # Timed at 32768 x 32768. Here, a sixteenth of the size and of the time.
    Source("yencal: transposes", "H100 SXM", [
        case("direct", 18.0645 / 16, transpose("turn_directly<true>", 8192, 32, (32, 32))),
        case("tiled", 8.6235 / 16, transpose("turn_tile<32, 32>", 8192, 32, (32, 32))),
        case("padded", 5.0724 / 16, transpose("turn_tile<33, 32>", 8192, 32, (32, 32))),
        case("2 rows a thread", 3.6014 / 16, transpose("turn_tile<33, 16>", 8192, 32, (32, 16))),
        case("4 rows a thread", 3.0984 / 16, transpose("turn_tile<33, 8>", 8192, 32, (32, 8))),
    ]),
    Source("BBuf: sums", "A100 40GB", tree_sums(
        by_remainder=990.66, sequential=462.02, two_loads=244.16, last_warp=167.10,
    )),
    Source("OLCF: line sums", "V100 SXM2", line_sums(3.263784, 2.176528)),
    Source("OLCF's kernels, rerun", "A100 40GB", line_sums(3.84, 2.71)),
    Source("BabelStream", "A100 80GB SXM", [
        case("copy", 0.3141, stream("copy<double>", 32768, 1024, 32 * M, "f8", 32 * M, 32 * M)),
        case("triad", 0.4669, stream("triad", 32768, 1024, 32 * M, "f8", 32 * M, 32 * M, 32 * M)),
        case("dot", 0.3383, stream("dot", 432, 1024, 32 * M, "f8", 32 * M, 32 * M, 432)),
    ]),
    Source("llm.c: layer norm", "RTX 3090", layer_norm(32, 689.11)),
    Source("llm.c: layer norm", "H100 SXM", layer_norm(256, 1191.38)),
]  # fmt: skip
