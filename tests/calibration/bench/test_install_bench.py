from click.testing import CliRunner

from lumamark_calibration.bench.install.command import install


def package(site, name, fields, files):
    (info := site / f"{name}-1.dist-info").mkdir()
    (info / "METADATA").write_text("\n".join([f"Name: {name}", "Version: 1", *fields]))
    (info / "RECORD").write_text("".join(f"{file},,\n" for file in files))
    for file, size_mb in files.items():
        (site / file).write_bytes(bytes(size_mb * 10**6))


def test_each_extra_gets_the_size_and_licences_of_what_it_adds(tmp_path):
    needs = ["core", "other; python_version < '3'", "codec[fast]; extra == 'video'", "absent; extra == 'gpu'"]
    fields = [*(f"Requires-Dist: {each}" for each in needs), "Provides-Extra: video", "Provides-Extra: gpu"]
    package(tmp_path, "lumamark", ["License-Expression: MIT", *fields], {"a.py": 1, "a.pyc": 1})
    package(tmp_path, "core", ["Classifier: License :: OSI Approved :: BSD License"], {"libcrypto-1.so": 2})
    fields = ["License: Apache 2.0", "Requires-Dist: core", "Requires-Dist: Fast_Part; extra == 'fast'"]
    package(tmp_path, "codec", fields, {"libx264-ab.so.165": 1})
    package(tmp_path, "fast_part", [], {"libheif.so": 3})
    output = CliRunner().invoke(install, ["--site", str(tmp_path)]).output
    assert [[cell.strip() for cell in line.split("|")[1:-1]] for line in output.splitlines()[2:]] == [
        ["base", "3", "BSD, MIT", ""],
        ["+ video", "4", "Apache, unstated", "GPL: x264; LGPL: heif"],
        ["+ gpu", "", "not measured: needs absent", ""],
    ]
