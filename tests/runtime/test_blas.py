from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_limits

from lumamark import blas


def threads():
    return {library["num_threads"] for library in blas._libraries().info()}


@pytest.fixture
def before():
    with threadpool_limits(2):
        assert 2 in threads()  # OpenCV may bring a BLAS that never has more than one
        yield threads()


def test_the_limit_holds_until_the_last_user_leaves_and_is_then_put_back(before):
    with pytest.raises(KeyError), blas.one_blas_thread:
        with blas.one_blas_thread:
            assert threads() == {1}
        assert threads() == {1}
        raise KeyError
    assert threads() == before


def test_any_thread_can_set_the_limit_and_any_other_put_it_back(before):
    with blas.one_blas_thread:  # as a program that warms up before it starts its threads
        pass
    with ThreadPoolExecutor(1) as other:
        other.submit(blas.one_blas_thread.__enter__).result()
        assert threads() == {1}
        with blas.one_blas_thread:
            other.submit(blas.one_blas_thread.__exit__).result()
            assert threads() == {1}
        assert threads() == before
