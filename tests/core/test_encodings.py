import random

import pytest

from h5studio.core.encodings import read_text

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_short_tables_that_look_nothing_like_prose(encoding):
    rng = random.Random(0)
    texts = ["é\n", "ÉÈ,ÀÖ\n1,2\n", "name,price\n“a”,€5\n", "x,y\n°C,µm\n±1,½\n", "#$%,&*\n|,~\n"]
    for _ in range(60):
        cells = rng.choices(
            ["1", "-2.5", "café", "Öl", "5 €", "a", "µm", "ß"], k=rng.randint(1, 40)
        )
        texts.append("".join(cell + rng.choice(",;\n") for cell in cells) + "\n")
    for text in texts:
        assert read_text(text.encode(encoding))[0] == text


@pytest.mark.parametrize("encoding", UNICODE)
def test_a_sample_may_end_within_a_character(encoding):
    text = "12345,日本😀é\n" * 30
    for size in range(200, 240):
        read, _ = read_text(text.encode(encoding)[:size], is_cut=True)
        assert len(read) > 30
        assert text.startswith(read)
