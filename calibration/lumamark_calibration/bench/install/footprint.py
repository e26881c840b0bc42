"""Each extra's size and licences, from the packages that are installed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

# Wheels state their own licence, and not those of the libraries that they bundle. These are the copyleft ones.
_BUNDLED = {
    "x264|x265": "GPL",
    "avcodec": "LGPL",
    "asound|crypt|de265|fribidi|gmp|gnutls|heif|keyutils|nettle|quadmath|tasn1|unistring|vips": "LGPL",
    "gfortran|gomp": "GCC runtime exception",
}
_FAMILIES = r"(?<!0)BSD|MIT|Apache|MPL|PSF|LGPL|Python|Proprietary"  # each is spelt in many ways
_TOOLS = ("test", "test-runtime")
EXTRAS_HEADER = ("Install", "MB", "Packages' licences", "Copyleft libraries in the wheels")
PACKAGES_HEADER = ("Package", "MB", "Licence", "Copyleft libraries in the wheel")

Packages = dict[str, metadata.Distribution]


def installed(sites: Sequence[Path] = ()) -> Packages:
    """Return the packages in these folders, or in this environment. The first of a name counts."""
    found = metadata.distributions(path=list(map(str, sites))) if sites else metadata.distributions()
    return {canonicalize_name(each.name): each for each in reversed(list(found))}


def needed(packages: Packages, extra: str = "") -> set[str]:
    """Return the names of all that lumamark needs with an extra, installed or not."""
    seen, pending = set(), [("lumamark", ""), ("lumamark", extra)]
    while pending:
        if (item := pending.pop()) not in seen:
            seen.add(item)
            name, wanted = item
            for requirement in map(Requirement, (packages[name].requires or ()) if name in packages else ()):
                if not requirement.marker or requirement.marker.evaluate({"extra": wanted}):
                    pending += [
                        (canonicalize_name(requirement.name), each) for each in ("", *requirement.extras)
                    ]
    return {name for name, _ in seen}


def copyleft(packages: Iterable[metadata.Distribution]) -> dict[str, set[str]]:
    """Return the copyleft libraries that these wheels bundle, by licence."""
    found: dict[str, set[str]] = {}
    for file in (file for package in packages for file in _files(package)):
        for names, licence in _BUNDLED.items():
            if match := re.match(rf"lib({names})\b.*\.(so|dylib)", file.name):
                found.setdefault(licence, set()).add(match[1].replace("avcodec", "FFmpeg"))
    return found


def extra_rows(packages: Packages) -> Iterator[Sequence[object]]:
    """The base install, and what each extra adds to it."""
    base = needed(packages)
    extras = [
        each for each in packages["lumamark"].metadata.get_all("Provides-Extra", []) if each not in _TOOLS
    ]
    for label, names in (("base", base), *((f"+ {each}", needed(packages, each) - base) for each in extras)):
        if missing := sorted(names - set(packages)):
            yield label, "", f"not measured: needs {', '.join(missing)}", ""
        else:
            yield _row(label, [packages[name] for name in names])


def package_rows(packages: Packages) -> Iterator[Sequence[object]]:
    for name, package in sorted(packages.items()):
        yield _row(f"{name} {package.version}", [package])
    yield _row("all", list(packages.values()))


def _row(label: str, packages: Sequence[metadata.Distribution]) -> Sequence[object]:
    size = sum(file.stat().st_size for package in packages for file in _files(package))
    bundled = (
        f"{licence}: {', '.join(sorted(names))}" for licence, names in sorted(copyleft(packages).items())
    )
    licences = sorted({name for package in packages for name in _licences(package)})
    return label, f"{size / 1e6:,.0f}", ", ".join(licences), "; ".join(bundled)


def _files(package: metadata.Distribution) -> list[Path]:
    """Leave out bytecode, which depends on how pip was run, and files that an installer has removed."""
    paths = (Path(str(file.locate())) for file in package.files or () if file.suffix != ".pyc")
    return [path for path in paths if path.is_file()]


def _licences(package: metadata.Distribution) -> list[str]:
    fields = package.metadata
    classified = [
        each.rpartition(":: ")[2] for each in fields.get_all("Classifier", []) if each.startswith("License")
    ]
    stated = fields.get_all("License-Expression") or classified or fields.get_all("License") or ["unstated"]
    names = (name for text in stated for name in re.split(r" AND |, ", text.partition("\n")[0]))
    return [match[0] if (match := re.search(_FAMILIES, name)) else name.strip("() ") for name in names]
