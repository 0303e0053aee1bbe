"""A person can read what a checker says about a wrong call."""

import pytest

from tests.typing.checkers import CHECKERS
from tests.typing.messages import unreadable


@pytest.mark.parametrize("checker", CHECKERS)
def test_mistakes_get_short_messages_that_name_them(checker, tmp_path):
    problems = unreadable(checker, "typedmp", tmp_path)
    assert not problems, "\n".join(problems)
