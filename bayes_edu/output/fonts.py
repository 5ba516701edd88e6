"""Find the machine's fonts for letters that Matplotlib's own font lacks, such as Korean ones."""

from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from bayes_edu.errors import listing, warn

FONT = "DejaVu Sans"


def _lacking(letters: frozenset[str], path: str) -> frozenset[str]:
    font = FT2Font(path)
    return frozenset(letter for letter in letters if not font.get_char_index(ord(letter)))


@cache
def _families_for(letters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """Return font families that have these letters between them, and the letters that none has."""
    letters = _lacking(letters, font_manager.findfont(FONT))
    families = [FONT]
    # Matplotlib's own list of fonts misses those installed since it first ran.
    paths = font_manager.findSystemFonts() if letters else []
    for path in sorted(paths, key=lambda path: ("regular" not in path.lower(), path)):
        try:
            if (left := _lacking(letters, path)) == letters or "lastresort" in path.lower():
                continue
            font_manager.fontManager.addfont(path)
        except (OSError, RuntimeError):  # a font that Matplotlib cannot draw, such as a bitmap one
            continue
        families.append(FT2Font(path).family_name)
        if not (letters := left):
            break
    return families, letters


def choose_fonts(figure: Figure) -> None:
    """Give a figure's text the fonts that it needs, or say once what to install."""
    texts = figure.findobj(Text)
    letters = {letter for text in texts for letter in text.get_text() if not letter.isascii()}
    families, lacking = _families_for(frozenset(letters))
    for text in texts:
        text.set_fontfamily(families)
    if lacking:
        warn(
            f"No font on this machine has {listing(sorted(lacking), 3)}, so the plot shows boxes "
            "for them. Install a font for that script, such as Noto Sans CJK for Chinese, "
            "Japanese and Korean (fonts-noto-cjk on Debian), and start Python again."
        )
