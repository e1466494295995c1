"""Made-up essays in which the second and the third writer also punctuate in their own ways.

Words alone may differ between two pieces by one author, so they do not show a second hand.
"""

from tests import essays

_MARKS = {2: {",": ";", ".": "!"}, 3: {",": " -", ".": "?"}}


def paragraphs(writer, piece=0, count=6):
    marks = str.maketrans(_MARKS.get(writer, {}))
    return [each.translate(marks) for each in essays.paragraphs(writer, piece, count)]
