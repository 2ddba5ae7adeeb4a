"""Class names in scripts that Matplotlib's own font lacks."""

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image

from zoo.training.confusion import Confusion
from zoo.training.curves import save_figure

CONFUSION = Confusion(["猫", "dog"], np.array([0, 1]), np.array([0, 0]))


def font_with_a_solid_cat(path):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in (0, 1000), (1000, 1000), (1000, 0):
        pen.lineTo(corner)
    pen.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "cat"])
    font.setupCharacterMap({ord("猫"): "cat"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "cat": pen.glyph()})
    font.setupHorizontalMetrics({".notdef": (1000, 0), "cat": (1000, 0)})
    font.setupHorizontalHeader(ascent=1000, descent=0)
    font.setupNameTable({"familyName": "Solid", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    font.save(path)
    return str(path)


def test_an_installed_font_is_found(tmp_path, monkeypatch, capsys):
    (tmp_path / "broken.ttf").write_text("no font")
    files = [str(tmp_path / "broken.ttf"), font_with_a_solid_cat(tmp_path / "solid.ttf")]
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: files)
    figure = Figure(figsize=(2, 2))
    figure.text(0.2, 0.2, "猫", fontsize=72)  # An inch square: a quarter of the picture.
    save_figure(figure, tmp_path / "cat.png")
    dark = np.asarray(Image.open(tmp_path / "cat.png").convert("L")) < 128
    assert dark.mean() == pytest.approx(0.25, abs=0.01)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("name", "label"), [("m.png", "class 0"), ("m.svg", "猫")])
def test_without_a_font_a_class_is_numbered(name, label, tmp_path, monkeypatch, capsys):
    drawn = []
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    monkeypatch.setattr("zoo.training.confusion.save_figure", lambda f, _: drawn.append(f))
    CONFUSION.draw(tmp_path / name, "pets")
    assert [text.get_text() for text in drawn[0].axes[0].get_yticklabels()] == [label, "dog"]
    assert ("No installed font has '猫'" in capsys.readouterr().err) == (label != "猫")


def test_wide_characters_keep_the_table_aligned():
    _, cat, dog = Confusion.table(CONFUSION.by_class()).splitlines()
    assert len(cat) + 1 == len(dog)
