"""What holds for every command."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from lumamark import SigningKey
from lumamark.cli.main import main
from tests.runtime.files.samples import KEY, saved, small

# The real program, with a command that runs the test's own lines.
PROGRAM = """
import sys, time, click
from lumamark import storage
from lumamark.__main__ import main, run
from lumamark.cli.output import write_standard_output
main.get_command = lambda *_: click.command("try")(lambda: exec({lines!r}, globals()))
run()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    KEY.save("key")
    Path("in.png").write_bytes(saved(small(), "PNG"))


def run(line, status):
    result = CliRunner().invoke(main, line.split(" "), catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert "unexpected" not in result.stderr.replace("unexpected extra", "")
    return result


def start(lines, shell='exec "$@"'):
    command = ["sh", "-c", shell, "sh", sys.executable, "-c", PROGRAM.format(lines=lines), "try"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(lines, shell='exec "$@"'):
    with start(lines, shell) as process:
        out, err = process.communicate()
    return process.returncode, out, err


def options_of(command, words=()):
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from options_of(command.get_command(None, name), (*words, name))
    yield from ((words, each) for each in command.params if isinstance(each, click.Option))


def test_no_command_drops_a_repeated_value():
    single = [
        (words, option) for words, option in options_of(main) if not (option.multiple or option.is_flag)
    ]
    assert len(single) > 50
    for words, option in single:
        values = " 1" * option.nargs
        result = run(f"{' '.join(words)} {option.opts[0]}{values} {option.opts[-1]}{values}", 2)
        assert "takes one value, and is given 2 times" in result.stderr


@pytest.mark.parametrize(
    "words", ["hide a b\x1b]0;x\x07", "hide --\x1b[2J", "\x1b[2J", "hide a --window \x9b2J"]
)
def test_a_usage_error_cannot_steer_the_terminal(words):
    result = CliRunner().invoke(main, words.split(" "), color=True)
    assert result.exit_code == 2
    assert result.output.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("restore absent.png --json", "cannot read"),
        ("restore absent.png --unknown --json", "No such option"),
        ("restore absent.png --json -o a.png -o b.png", "one value"),
        ("unseal absent.png --json", "Missing option"),
        ("unseal absent.png --json --key key", "key"),
        ("audio verify absent.png in.png --json --key key", "key"),
    ],
)
def test_json_has_a_line_for_an_error(line, cause):
    record = json.loads(run(line, 2).stdout)
    assert cause in record["error"]
    assert record["path"] in ("absent.png", "--unknown")


@pytest.mark.parametrize(
    "line",
    [
        "hide in.png --data other.png -o other.png",
        "hide in.png --text a -o missing/../in.png",
        "restore hidden.png --data missing/../hidden.png",
        "seal in.png --key signing.png -o signing.png",
        "unseal in.png --key public.png -o public.png",
        "embed in.png --key key.png -o key.png",
        "logo embed in.png --logo other.png --key key.png -o key.png",
        "logo extract in.png --key key.png -o key.png",
    ],
)
def test_force_replaces_no_input(line):
    KEY.save("key.png")
    (signer := SigningKey.generate()).save("signing.png")
    signer.public_key.save("public.png")
    Path("other.png").write_bytes(saved(small()[:8, :8], "PNG"))
    run("hide in.png --text a -o hidden.png", 0)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "is the input" in run(f"{line} --force", 2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_private_inputs_give_private_outputs():
    Path("secret").write_bytes(b"secret")
    Path("secret").chmod(0o600)
    run("hide in.png --data secret -o hidden.png", 0)
    run("restore hidden.png --data data -o restored.png", 0)
    assert {Path(name).stat().st_mode & 0o777 for name in ("hidden.png", "data", "restored.png")} == {0o600}


@pytest.mark.parametrize(
    ("lines", "shell"),
    [
        ("storage.write_file('in.png', b'', overwrite=True)", '"$@" < in.png'),
        ("write_standard_output(storage.read_file('in.png', 1 << 30, 'picture'))", '"$@" >> in.png'),
    ],
)
def test_a_redirected_input_is_not_replaced(lines, shell):
    before = Path("in.png").read_bytes()
    status, _, err = finish(lines, shell)
    assert (status, Path("in.png").read_bytes()) == (2, before)
    assert "is the input" in err


@pytest.mark.parametrize("lines", ["write_standard_output(bytes(99999))", "click.echo('a' * 2000)"])
@pytest.mark.parametrize(
    "shell", ['ulimit -f 1; PYTHONUNBUFFERED=1 "$@" > out', '"$@" > /dev/full', '"$@" >&-']
)
def test_a_cut_off_output_is_an_error(lines, shell):
    status, _, err = finish(lines, shell)
    assert (status, err.count("\n")) == (2, 1)
    assert err.startswith("lumamark: standard output: cannot write: ")


def test_a_reader_that_leaves_is_an_error_and_a_slow_one_is_waited_for():
    lines = "import os; os.set_blocking(1, False); write_standard_output(bytes(1 << 22))"
    assert finish(lines) == (0, "\0" * (1 << 22), "")
    with start(lines) as process:
        process.stdout.close()
        assert "standard output: cannot write" in process.stderr.read()
    assert process.returncode == 2


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("open('in.png/inside')", "in.png/inside: Not a directory"),
        ("bytes(1 << 60)", "out of memory"),
        ("raise KeyboardInterrupt", "interrupted"),
        ("raise EOFError('two\\nlines')", "unexpected EOFError: two lines"),
    ],
)
def test_any_failure_is_one_line_and_status_2(lines, said):
    status, _, err = finish(lines)
    assert (status, err.count("\n")) == (2, 1)
    assert said in err
    assert finish(lines, '"$@" 2> /dev/full')[0] == 2


def test_text_that_the_terminal_lacks_is_escaped():
    assert finish("click.echo('\\u4e2d')", 'PYTHONIOENCODING=latin-1 "$@"') == (0, "\\u4e2d\n", "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_part_file(number):
    lines = "with storage.atomic_output('new/out'): print('writing'); time.sleep(60)"
    with start(lines, 'exec env --default-signal "$@"') as process:
        assert process.stdout.readline() == "writing\n"
        assert len(list(Path("new").iterdir())) == 1
        process.send_signal(number)
    assert (process.returncode, list(Path("new").iterdir())) == (-number, [])
