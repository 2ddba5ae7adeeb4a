"""Fonts for users' names in pictures. Matplotlib's own has few scripts."""

from collections.abc import Iterable
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.font_manager import FontEntry, FontProperties

REGULAR_WEIGHT = 400


def find_fonts(texts: Iterable[str]) -> tuple[list[str], set[str]]:
    """The families that together draw `texts`, and the characters that no installed font has."""
    default = font_manager.findfont(FontProperties())
    families = [font_manager.get_font(default).family_name]
    missing = _absent({character for text in texts for character in text} - {"\n"}, default)
    for font in _installed() if missing else ():
        if (still_missing := _absent(missing, font.fname)) != missing:
            font_manager.fontManager.addfont(font.fname)
            families.append(font.name)
            missing = still_missing
    return families, missing


def _absent(characters: set[str], file: str) -> set[str]:
    return {c for c in characters if not font_manager.get_font(file).get_char_index(ord(c))}


def _installed() -> list[FontEntry]:
    """Plain sans-serif faces first. Matplotlib's cached list would lack a newly installed font."""
    fonts = []
    for file in font_manager.findSystemFonts():
        with suppress(OSError, RuntimeError):  # Such as bitmaps of emoji.
            fonts.append(font_manager.ttfFontProperty(font_manager.get_font(file)))
    return sorted(
        (font for font in fonts if "LastResort" not in font.name),  # It has a box for everything.
        key=lambda f: (
            f.weight != REGULAR_WEIGHT,
            f.style != "normal",
            "Sans" not in f.name,
            f.fname,
        ),
    )
