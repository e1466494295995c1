import pytest

from raypan.text.sentences import sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('He said "Go!" Then he left. 3.5 km', ['He said "Go!"', "Then he left.", "3.5 km"]),
        ("\u732b\u3060\u3002\u72ac\u3060\u3002", ["\u732b\u3060\u3002", "\u72ac\u3060\u3002"]),
        ("It works. . ", ["It works."]),
        ("?! ...", ["?! ..."]),
        ("", [""]),
    ],
)
def test_a_text_has_at_least_one_sentence(text, expected):
    assert sentences(text) == expected
