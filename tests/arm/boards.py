"""What Linux shows of a board's processors. qemu would show the host's."""

from pathlib import Path

_FEATURES = (
    "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp"
)


def lay_out_orin(root: Path, online: int, present: int = 8) -> None:
    """An Orin NX. A core that the power mode has turned off leaves /proc/cpuinfo, but keeps its `cpufreq` files."""
    fields = {
        "BogoMIPS": "62.50",
        "Features": _FEATURES,
        "CPU implementer": "0x41",
        "CPU architecture": 8,
        "CPU variant": "0x0",
        "CPU part": "0xd42",
        "CPU revision": 1,
    }
    entry = "".join(f"{name}\t: {value}\n" for name, value in fields.items())
    files = {"kernel_max": 255, "possible": f"0-{present - 1}", "present": f"0-{present - 1}"}
    files |= {"online": f"0-{online - 1}", "offline": f"{online}-{present - 1}" if online < present else ""}
    for core in range(present):
        files[f"cpu{core}/online"] = int(core < online)
        files[f"cpu{core}/cpufreq/cpuinfo_max_freq"] = 1984000
        files[f"cpu{core}/cpufreq/cpuinfo_min_freq"] = 115200
        if core < online:
            cluster = f"{core // 4 * 4}-{min(core // 4 * 4 + 3, online - 1)}"
            files[f"cpu{core}/topology/physical_package_id"] = core // 4
            files[f"cpu{core}/topology/core_id"] = core % 4
            files[f"cpu{core}/topology/core_siblings_list"] = cluster
    texts = {f"sys/devices/system/cpu/{name}": f"{value}\n" for name, value in files.items()}
    texts["proc/cpuinfo"] = "".join(f"processor\t: {core}\n{entry}\n" for core in range(online))
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
