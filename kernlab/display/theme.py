"""Colours. All are mid-tones or translucent, so that one set reads on light and dark pages."""

from typing import Literal, TypeAlias

Tone: TypeAlias = Literal["good", "bad", "warn", "info", "muted"]

BLUE, ORANGE, GREEN, RED = "#3b82d6", "#d9770b", "#2a9d5c", "#e0504f"
PURPLE, TEAL, PINK, OLIVE = "#9a6fdb", "#149aa6", "#d45fa8", "#94901c"
INK = "#7a7f87"  # Text and axes in pictures.
SERIES = (BLUE, ORANGE, GREEN, PURPLE, TEAL, PINK, OLIVE, RED)
TONES: dict[Tone, str] = {"good": GREEN, "bad": RED, "warn": ORANGE, "info": BLUE, "muted": INK}

MONO = "font-family:ui-monospace,Menlo,Consolas,monospace"


def wash(colour: str, opacity: float = 0.14) -> str:
    """A translucent CSS background from a `#rrggbb` colour."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
