"""`lumamark gstreamer`."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import click

from lumamark.errors import InputError
from lumamark.storage import cache_folder

_PACKAGE = Path(__file__).parents[1]
_FIND_BINDINGS = (
    "import gi, importlib.util, sys; assert importlib.util.find_spec('gi.overrides.Gst');"
    "print('%d.%d' % sys.version_info[:2], gi.__path__[0])"
)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
def gstreamer(command: tuple[str, ...]) -> None:
    """Run a program, such as gst-launch-1.0, so that it finds the element `lumamarkstamp`."""
    # GStreamer embeds the system's Python, which knows nothing of this environment. If this environment is first
    # on the PATH, it takes that for its own, and no longer finds the system's bindings.
    standard = {sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED")}
    imports = [str(_PACKAGE.parent), *(path for path in sys.path[1:] if path not in standard), _bindings()]
    plugins = filter(None, (str(_PACKAGE / "gstreamer"), os.environ.get("GST_PLUGIN_PATH")))
    environment = {
        # GStreamer's usual registry remembers for good if the loader once failed, as it does in such an environment.
        "GST_REGISTRY": str(cache_folder() / "gstreamer-registry.bin"),
        **os.environ,
        "GST_PLUGIN_PATH": os.pathsep.join(plugins),
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(imports)),
    }
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from error


def _bindings() -> str:
    """Return the folder that holds GStreamer's bindings, if they are for this version of Python."""
    for python in filter(None, (sys.executable, shutil.which("python3", path=os.defpath))):
        found = subprocess.run([python, "-I", "-c", _FIND_BINDINGS], capture_output=True, text=True)
        if not found.returncode:
            version, folder = found.stdout.strip().split(" ", 1)
            if version != sysconfig.get_python_version():
                raise InputError(
                    f"GStreamer embeds Python {version}, but lumamark is installed for "
                    f"{sysconfig.get_python_version()}; install it in an environment made by {python}"
                )
            return str(Path(folder).parent)
    raise InputError(
        "GStreamer's Python bindings are missing; on Debian or Ubuntu, install "
        "python3-gst-1.0, gstreamer1.0-python3-plugin-loader and gir1.2-gst-plugins-base-1.0"
    )
