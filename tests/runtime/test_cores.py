import itertools
import threading

import pytest

from lumamark.cores import map_ahead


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
