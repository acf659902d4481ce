import pytest

pytest.register_assert_rewrite("tests.support.rows", "tests.support.scoring")
