import itertools
import threading

import pytest

from lumamark.cores import _quotas, map_ahead


@pytest.mark.parametrize("threads", [1, 3])
def test_answers_and_errors_come_in_order(threads):
    answers = map_ahead(lambda number: 60 // number, [5, 4, 3, 2, 1, 0, 6], threads)
    assert list(itertools.islice(answers, 5)) == [12, 15, 20, 30, 60]
    with pytest.raises(ZeroDivisionError):
        next(answers)


def test_only_a_few_items_are_taken_ahead_and_closing_waits_for_none():
    release, numbers = threading.Event(), itertools.count()
    finished = []
    answers = map_ahead(lambda number: number and finished.append(release.wait(30)), numbers, 2)
    assert next(answers) == 0
    answers.close()
    assert not finished
    release.set()
    assert next(numbers) <= 3


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, [2]),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000"}, [1]),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [3],
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
        ("0::/", {}, []),
    ],
)
def test_a_containers_cpu_quota_is_found(tmp_path, membership, files, quotas):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert _quotas(tmp_path / "membership", tmp_path) == quotas
