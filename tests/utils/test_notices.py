import pickle
from string import Formatter

import pytest

from raypan.utils.notices import Code, TextCode, said_once

CODES = [code for family in Code.__subclasses__() for code in family]


@pytest.mark.parametrize("code", CODES, ids=str)
def test_every_code_is_worded_on_one_line_and_survives_pickling(code):
    names = [name for _, name, _, _ in Formatter().parse(code.value) if name]
    notice = code(**dict.fromkeys(names, 2)).about("a.txt")
    assert str(notice) == f"a.txt {notice.words}"
    assert not {"{", "\n"} & set(notice.words)
    assert pickle.loads(pickle.dumps(notice)) == notice


def test_a_count_agrees_with_its_noun():
    one, many = (TextCode.TOO_SHORT(length=each, least=2000) for each in (1, 1200))
    assert str(one) == "is too short: 1 character, and the model needs 2,000"
    assert str(many) == "is too short: 1,200 characters, and the model needs 2,000"


@pytest.mark.parametrize(
    ("names", "rest"),
    [
        ("aa", ""),
        ("ab", ". This also applies to b"),
        ("abcd", ". This also applies to b, c and d"),
        ("abcde", ". This also applies to b, c and 2 other texts"),
    ],
)
def test_notices_that_differ_in_subject_and_figures_are_said_once(names, rest):
    notices = [TextCode.TOO_SHORT(length=n, least=9).about(x) for n, x in enumerate(names, 2)]
    assert said_once(notices) == [f"a is too short: 2 characters, and the model needs 9{rest}"]


def test_notices_that_differ_in_words_stay_apart():
    notices = [TextCode.SCREENED(reason=f"repeats {name}") for name in ("1.txt", "2.txt", "1.txt")]
    assert said_once(notices) == ["repeats 1.txt", "repeats 2.txt"]
