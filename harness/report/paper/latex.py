"""Names and numbers as LaTeX that compiles with any engine, and with no package."""

import re
import unicodedata
from math import floor, isfinite, log10
from textwrap import wrap

from harness.report.text import printable

# XeTeX and LuaTeX take any letter. pdfTeX takes those that it knows, and else the stand-in.
LETTER_MACRO = (
    r"\protected\def\pgmletter#1#2{\ifdefined\Umathchar\iffontchar\font`#1 #1\else#2\fi\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else#2\fi\fi}"
)
ESCAPES = {
    **{sign: f"\\{sign}" for sign in "_%&#${}"},
    # After \\ or a rule, [ and * would be read as arguments. Babel makes " a command.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    '"': r"\texttt{\char34}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}
SIGNS = {"√": "surd", "≤": "leq", "≥": "geq", "∞": "infty", "≈": "approx", "ς": "varsigma"}
GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
SIGNS |= zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", GREEK_NAMES.split(), strict=True)
NOT_IN_OT1 = "ĄąĘęĮįŲųǪǫÐðÞþĐđŊŋ«»‹›„‚˛"  # LaTeX's default encoding stops at these
LIGATURE = re.compile(r"(?<=([-,']))(?=\1)")


def text(words: str) -> str:
    letters = unicodedata.normalize("NFC", printable(words))
    return LIGATURE.sub("{}", "".join(map(_letter, letters)))


def _letter(letter: str) -> str:
    if letter.isascii():
        return ESCAPES.get(letter, letter)
    if letter in SIGNS:
        return f"$\\{SIGNS[letter]}$"
    if letter in NOT_IN_OT1:
        return rf"{{\ifdefined\Umathchar\else\fontencoding{{T1}}\selectfont\fi {letter}}}"
    return rf"\pgmletter{{{letter}}}{{[U+{ord(letter):04X}]}}"


def lines(words: str, width: int) -> list[str]:
    """Break a name at its spaces, hyphens and brackets, and elsewhere only if it is very long."""
    pieces = re.findall(r".*?(?:[- _,=/]+|(?=\()|$)", printable(words)) or [""]
    found = [""]
    for piece in pieces:
        for part in wrap(piece, 2 * width, drop_whitespace=False):
            if found[-1] and len((found[-1] + part).rstrip()) > width:
                found.append("")
            found[-1] += part
    return found


def stacked(parts: list[str], align: str, anchor: str) -> str:
    """Return lines of LaTeX as one cell, which its row meets at the top ("t") or bottom ("b")."""
    if len(parts) == 1:
        return parts[0]
    body = r"\\".join(parts)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{align}@{{}}}}{body}\end{{tabular}}"


def with_error(value: float, error: float, digits: int = 2) -> tuple[str, str]:
    """Return both to the same last place: at least that many digits, and the error's first."""
    if not isfinite(value) or value == 0:
        return "0" if value == 0 else f"${'-' * (value < 0)}\\infty$", ""
    power = floor(log10(float(f"{max(abs(value), error):.{digits}g}")))
    last = power - digits + 1
    has_error = error > 10.0 ** (last - 3)  # a smaller one is rounding, or of no interest
    if has_error:
        last = min(last, floor(log10(error)))
    scale = 0 if -4 <= power < max(5, digits) and last >= -6 else power

    def written(number: float) -> str:
        shown = f"{number / 10.0**scale:.{max(scale - last, 0)}f}".replace("-", "$-$")
        exponent = str(scale).replace("-", "$-$")
        return rf"{shown}$\cdot$10\textsuperscript{{{exponent}}}" if scale else shown

    return written(value), rf"$\pm${written(error)}" if has_error else ""


def file(content: list[str], remark: str) -> str:
    """Return a file's text, with the macro for non-ASCII letters only if it has any."""
    macro = [LETTER_MACRO] * any(r"\pgmletter" in line for line in content)
    return "\n".join([f"% Written by harness export. {remark}", *macro, *content, ""])
