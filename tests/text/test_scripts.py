import pytest

from raypan.text.scripts import count_letters, is_foreign, scripts_of

JAPANESE = "山のふもとでコーヒーを飲みながら友人の手紙を読んだ"


@pytest.mark.parametrize(
    ("text", "families"),
    [
        ("Café \uff41\U0001d41b 12", ["LATIN"]),
        ("слово and λόγος", ["CYRILLIC", "GREEK", "LATIN"]),
        (JAPANESE + "山" * 20, ["CJK"]),
        ("한국어", ["HANGUL"]),
        ("ᐃᓄᒃᑎᑐᑦ", ["CANADIAN"]),
        ("12 \ud800", []),
    ],
    ids=ascii,
)
def test_families_have_the_names_that_models_store(text, families):
    assert scripts_of(text) == families
    assert not is_foreign(text, families)
    assert is_foreign(text, ["THAI"]) == bool(families)


def test_a_screen_tells_the_scripts_of_one_family_apart():
    assert count_letters("山のコa") == {"Han": 1, "Hiragana": 1, "Katakana": 1, "Latin": 1}


def test_a_rare_script_stays_familiar_to_a_model_that_names_it():
    assert not is_foreign("ꆈꌠꉙ", ["YI"])
    assert is_foreign("ꆈꌠꉙ", ["LATIN"])
