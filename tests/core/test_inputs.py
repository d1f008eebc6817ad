import gzip
import io
import pickle
import tracemalloc

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernlab as kl
from kernlab.core import inputs, storage
from kernlab.core.inputs import Input, find_inputs

TEXT = "name,time (µs)\nkernel é,12\n"


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("cp1252"),
        gzip.compress(TEXT.encode("utf-16"), mtime=0),
        TEXT.encode("utf-32"),
        f"\ufeff{TEXT}".encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", "\r\r\n").encode(),
        TEXT.replace("12", "\x1b[1;31m12\x1b[0m").encode(),
    ],
)
def test_text_is_the_same_however_it_was_saved(saved):
    assert Input("x", content=saved).text == TEXT


@pytest.mark.parametrize(
    "comment", [b"\x81", "行列の積、共有メモリ".encode("shift_jis"), bytes(range(128, 256))]
)
@pytest.mark.parametrize("lines_above", [0, 100_000])
def test_no_comment_stops_a_read(comment, lines_above):
    text = Input("x", content=b"ret;\n" * lines_above + b"// " + comment + b"\nexit;\n").text
    assert text.split("\n")[lines_above + 1 :] == ["exit;", ""]


def test_a_binary_file_is_named_as_one_but_a_stray_nul_is_no_matter():
    with pytest.raises(kl.InputError, match="is not a text file"):
        _ = Input("x", content=b"\x7fELF\x02\x01\x01" + bytes(9) + b"\x02").text
    assert Input("x", content=b"ret;\n\0exit;\n\0").text.startswith("ret;")


@given(st.text(st.characters(exclude_categories=["Cs", "Cc", "Cf"]), min_size=1))
def test_utf8_is_never_taken_for_another_encoding(name):
    assert Input.from_text(f"kernel,{name}\n").text == f"kernel,{name}\n"


def test_gzip_is_refused_if_cut_off_or_too_large_once_unpacked(tmp_path, monkeypatch):
    packed = gzip.compress(b"ret;\n" * 100_000)
    (tmp_path / "k.gz").write_bytes(packed)
    assert find_inputs(tmp_path / "k.gz")[0].text == "ret;\n" * 100_000
    with pytest.raises(kl.InputError, match="cut off"):
        _ = Input("x", content=packed[:-10]).text
    monkeypatch.setattr(inputs, "MAX_FILE_BYTES", 400_000)
    with pytest.raises(kl.InputError, match="larger than the limit"):
        _ = Input("x", content=packed).text


def test_every_kind_of_source(tmp_path):
    (tmp_path / "deep").mkdir()
    paths = [tmp_path / "a[1].ptx", tmp_path / "deep" / "b.ptx", tmp_path / "c.txt"]
    for path in paths:
        path.write_text(path.name)

    def texts(source):
        return [file.text for file in find_inputs(source, (".ptx",))]

    assert (
        texts(tmp_path)
        == texts(f"{tmp_path}/**/*.ptx")
        == texts([tmp_path, paths[0]])
        == ["a[1].ptx", "b.ptx"]
    )
    assert texts(str(paths[0])) == ["a[1].ptx"]
    assert texts([io.StringIO("x"), io.BytesIO(b"y"), "pasted\n"]) == ["x", "y", "pasted\n"]


def test_errors_name_the_file_and_the_cause(tmp_path, monkeypatch):
    (tmp_path / "blank.ptx").write_text(" \n")
    (tmp_path / "large.ptx").write_text("x" * 101)
    (tmp_path / "folder").mkdir()
    monkeypatch.setattr(inputs, "MAX_FILE_BYTES", 100)
    causes = {
        "gone": "no such",
        "*.cu": "no file matches",
        "blank.ptx": "empty",
        "large.ptx": "limit",
        "folder": "no",
    }
    for name, cause in causes.items():
        with pytest.raises(kl.InputError, match=cause) as caught:
            _ = find_inputs(tmp_path / name)[0].text
        assert name in str(pickle.loads(pickle.dumps(caught.value)))


def test_linked_folders_are_searched_once_and_never_upwards(tmp_path):
    for name in ("build/own/a.ptx", "elsewhere/b.ptx", "beside.ptx"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    links = {
        "build/linked": "elsewhere",
        "build/alias": "build/own",
        "build/own/up": ".",
        "elsewhere/back": "build",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    found = [file.path.relative_to(tmp_path).as_posix() for file in find_inputs(tmp_path / "build")]
    assert found == ["build/linked/b.ptx", "build/own/a.ptx"]


def test_a_broken_link_is_not_passed_over(tmp_path):
    (tmp_path / "stale.ptx").symlink_to(tmp_path / "gone.ptx")
    with pytest.raises(kl.InputError, match=r"stale\.ptx: cannot be read"):
        kl.read_ptx(tmp_path)


@pytest.mark.parametrize(("text", "cause"), [('{"a":\n[1,', "line 2: is cut off"), ("[" * 10**6, "nested")])
def test_json_errors(text, cause):
    with pytest.raises(kl.InputError, match=cause):
        Input.from_text(text).json()


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = storage.write_atomically(tmp_path / "result", b"old")

    def full(_):
        raise OSError("no space left")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="no space"):
        storage.write_atomically(path, b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_saved_tables_carry_a_version(tmp_path):
    table = pd.DataFrame({"m": pd.array([1, None], "Int64")})
    data = storage.save_tables(tmp_path / "x", "gemm", 2, {"rows": table}, note="hi").read_bytes()
    tables, extra = storage.load_tables(Input("x", content=data), 2)
    assert tables["rows"].equals(table) and extra == {"note": "hi"}
    with pytest.raises(kl.InputError, match="upgrade kernlab"):
        storage.load_tables(Input("x", content=data), 1)
    with pytest.raises(kl.InputError, match="cut off"):
        storage.saved_kind(Input("x", content=data[:-40]))


def test_a_file_is_read_without_a_copy(tmp_path):
    size, path = 4_000_000, tmp_path / "large"
    path.write_bytes(b"x" * size)
    tracemalloc.start()
    try:
        assert len(Input("large", path).data) == size
        assert tracemalloc.get_traced_memory()[1] < 1.5 * size
    finally:
        tracemalloc.stop()


def test_half_a_character_in_json_is_replaced_and_a_whole_one_kept():
    text = r'{"\ud800": "a\udc00", "whole": "\ud83d\ude00"}'
    assert Input.from_text(text).json() == {"?": "a?", "whole": "\U0001f600"}
