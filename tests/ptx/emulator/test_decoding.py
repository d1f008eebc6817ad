"""PTX from five compilers decodes, what is not implemented is refused, and damaged PTX is an InputError."""

import contextlib
import random
import re
from unittest.mock import Mock

import numpy as np
import pytest

import kernlab as kl
from kernlab.ptx.emulator.code.program import kernels_in, program_of
from tests.ptx.emulator.launching import HEAD
from tests.ptx.emulator.single import module
from tests.ptx.samples import CORPUS, FILES

# What may wait: tensor maps, clusters, and Blackwell's own instructions.
LATER = re.compile(r"tcgen05|bulk\.tensor|barrier\.cluster|mapa|e2m1|ue8m0|multimem")


@pytest.mark.parametrize("file", FILES)
def test_what_compilers_emit_is_implemented(file):
    text = (CORPUS / file).read_bytes()
    programs = [program_of(text, at) for at in range(len(kernels_in(text)))]
    refusals = {each.refusal for program in programs for each in program.instructions if each.refusal}
    assert programs and not [each for each in refusals if not LATER.search(each)]


REGISTERS = ".reg .pred %q; .reg .b16 %h; .reg .b32 %r; .reg .b64 %l; .reg .b128 %w;"


@pytest.mark.parametrize(
    "text",
    [
        "tex.1d.v4.f32.s32 {%r, %r, %r, %r}, [%l, {%r}]",
        "add.f32.wrap %r, %r, %r",
        "add.rz.f16 %h, %h, %h",
        "add.sat.u32 %r, %r, %r",
        "add.rn.rz.f32 %r, %r, %r",
        "cvt.f16.f32 %h, %r",
        "cvt.rni.f32.f64 %r, %l",
        "fma.rn.oob.f16 %h, %h, %h, %h",
        "min.xorsign.f32 %r, %r, %r",
        "setp.lo.s32 %q, %r, %r",
        "setp.lt.ftz.s32 %q, %r, %r",
        "ld.release.gpu.b32 %r, [%p]",
        "ld.global.v2.b128 {%w, %w}, [%p]",
        "atom.add.f16 %h, [%p], %h",
        "vadd4.u32.u32.u32 %r.b0, %r, %r, %r",
        "add.u32 %r, %r",
        "add.u32 %r, %r, %r, %r",
        "add.u32 %r|%q, %r, %r",
        "add.u64 %l, %r, %l",
        "add.u32 %r, %r, %nowhere",
        "mov.u32 %r, %pm0",
        "mov.b32 {%h, %h, %h}, %r",
        "lop3.b32 %r, %r, %r, %r, %r",
        "ld.global.v2.b32 {%r}, [%p]",
        "ldmatrix.sync.aligned.m8n8.x2.b16 {%r}, [%p]",
        "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r, %r}, {%r}, {%r}, {%r, %r}",
        "cp.async.ca.shared.global [%r], [%p], 12",
        "bra nowhere",
    ],
)
def test_what_cannot_run_is_refused_by_name_and_line(text):
    data, source = np.zeros(128, "i4"), module(f"{REGISTERS} st.global.b32 [%p], 1;\n{text};")
    with pytest.raises(kl.InputError, match=re.escape(text.split(".")[0].split()[0])) as raised:
        kl.emulate(source, grid=1, block=1, args=(data,))
    assert source.splitlines()[raised.value.line - 1] == f"{text};" and not data.any()


def test_a_variable_that_cannot_be_initialised_is_refused_wherever_it_is_named():
    body = "bra later; ld.global.b64 %word, [broken]; later: ld.global.b64 %word, [broken];"
    with pytest.raises(kl.InputError, match="`nowhere` is not defined"):
        kl.emulate(module(body, ".global .u64 broken = nowhere;"), grid=1, block=1, args=(np.zeros(1),))


def test_two_parameters_of_one_name_are_refused():
    source = f"{HEAD}.entry k(.param .u32 p, .param .u64 p) {{ ret; }}"
    with pytest.raises(kl.InputError, match="k has two parameters of one name"):
        kl.emulate(source, grid=1, block=1, args=(1, 2))


def test_arrays_too_large_to_check_are_refused(monkeypatch):
    monkeypatch.setattr("kernlab.ptx.emulator.machine.state.Space", Mock(side_effect=MemoryError))
    with pytest.raises(kl.InputError, match="more memory than is free"):
        kl.emulate(module("ret;"), grid=1, block=1, args=(np.zeros(1),))


def test_what_no_thread_reaches_is_not_refused():
    assert kl.emulate(
        module("bra end; pmevent.unheard.of; end:"), grid=1, block=1, args=(np.zeros(1),)
    ).passed


WHOLE = module(
    """.reg .pred %q<2>; .reg .b16 %h<2>; .reg .b32 %r<9>; .reg .b64 %l<3>; .reg .v2 .b32 pair;
.local .align 8 .b8 depot[16]; .shared .align 16 .b8 tile[512];
ld.const.v2.b32 pair, [table+8]; ld.global.b64 %l0, [pointers]; ld.u8 %h0, [%l0+1];
mov.b32 {%h0, %h1}, pair.x; cvt.rn.f32.s16 %r0, %h1; fma.rn.f32 %r0, %r0, 0f3F800000, 1.5;
mov.u32 %r1, tile; mad.lo.s32 %r1, %thread, 16, %r1; cp.async.ca.shared.global [%r1], [%p], 16, %thread;
cp.async.commit_group; cp.async.wait_group 0; bar.sync 0;
ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r2, %r3}, [%r1];
mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r4, %r5}, {%r2, %r3}, {%r2}, {%r0, %r0};
shfl.sync.bfly.b32 %r6|%q0, %r4, 1, 31, -1; setp.lt.and.u32 %q1, %thread, 5, !%q0;
vote.sync.ballot.b32 %r7, %q1, -1;
mov.u64 %l1, depot; st.local.v2.b32 [%l1+8], {%r6, %r7}; atom.global.add.u32 %r8, [%p+32], 1;
{ .param .b32 given; .param .b32 got; st.param.b32 [given], %r8;
call.uni (got), twice, (given); ld.param.b32 %r8, [got]; }
{ .param .b64 text; .param .b64 values; mov.u64 %l2, words; st.param.b64 [text], %l2;
st.param.b64 [values], %l1; @%q1 call vprintf, (text, values); }
and.b32 %r2, %thread, 1; ways: .branchtargets first, second; brx.idx %r2, ways;
first: lop3.b32 %r8, %r8, %r7, 3, 0xCA; @!%q0 bra second; not.b32 %r8, %r8;
second: selp.b32 %r8, %r8, WARP_SZ, %q1; st.global.b32 [%p+-0], %r8;""",
    """.extern .func (.param .b32 count) vprintf(.param .b64 text, .param .b64 values);
.const .align 8 .u32 table[4] = {1, 2, 0x30, 4};
.global .b8 words[4] = {37, 100, 10};
.global .u64 pointers[1] = {generic(words)+1};
.func (.param .b32 out) twice(.param .b32 in) {
.reg .b32 %x; ld.param.b32 %x, [in]; shl.b32 %x, %x, 1; st.param.b32 [out], %x; ret; }""",
)
TOKENS = re.findall(r"\s+|\.?[\w%]+|.", WHOLE)
STRANGE = [
    *"{}()[],;:|!@-=<>_",
    "",
    "-1",
    "0",
    "4294967296",
    "9" * 30,
    "1e400",
    "0d7FF8000000000000",
    "²",
    "%clock",
]
STRANGE += [
    ".b128",
    ".v4",
    ".v8",
    ".pred",
    ".f64",
    ".s8",
    ".f16x2",
    ".param",
    ".local",
    ".reg",
    ".ftz",
    "k",
    "malloc",
]


def damaged(rng):
    tokens = list(TOKENS)
    words = [at for at, token in enumerate(tokens) if token.strip()]
    for at in rng.sample(words, rng.choice([1, 1, 2])):
        alike = [each for each in TOKENS if each[0] == tokens[at][0]]
        other = rng.choice(rng.choice([alike, STRANGE, TOKENS]))
        tokens[at] = rng.choice([other, other, tokens[at] + other])
    return "".join(tokens)


def launch(source):
    return kl.emulate(source, grid=1, block=32, args=(np.zeros(32 * 128, "i4"),))


def test_the_module_that_is_damaged_is_right():
    assert launch(WHOLE).passed


def test_damaged_ptx_runs_or_is_an_input_error():
    outcomes = []
    for seed in range(300):
        with contextlib.suppress(kl.InputError):
            outcomes.append(launch(damaged(random.Random(seed))).passed)
    assert True in outcomes and False in outcomes and len(outcomes) < 200
