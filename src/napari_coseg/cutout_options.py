"""How cut-outs are made. Python, the command line and the widget all take these options."""

from dataclasses import dataclass, field

from PIL import ImageColor

from napari_coseg.options import Option, Section, option

Colour = tuple[int, int, int]
TRANSPARENT = "transparent"


class _ColourOption(Option):
    """Takes a colour as CSS writes it, or as three numbers, and keeps it as text."""

    @property
    def allowed(self) -> str:
        return f"{TRANSPARENT}, or an opaque colour such as white, #f0e6d2 or rgb(240, 230, 210)"

    def accept(self, value: object) -> str:
        if isinstance(value, tuple | list):
            value = f"rgb({', '.join(map(str, value))})"
        text = TRANSPARENT if value is None else str(value).strip().lower()
        if text == TRANSPARENT:
            return text
        channels = ImageColor.getrgb(text)
        if len(channels) != 3 or max(channels) > 255:
            raise ValueError(value)
        return text


_BACKGROUND = _ColourOption(TRANSPARENT, "Background", "The colour to lay each cut-out on.")


@dataclass(frozen=True)
class Cutout(Section):
    """The options of the cut-outs export."""

    edges: str = option(
        "soft",
        "Edges",
        "Soft edges follow hair and blur, and lose the backdrop's colour. "
        "Hard edges are exactly the mask's.",
        choices=("soft", "hard"),
    )
    crop: bool = option(False, "Crop to the object", "Trim each cut-out to its object.")
    margin: int = option(
        0,
        "Margin",
        "How many pixels to leave on each side of the cropped object.",
        limits=(0, 2000),
    )
    background: str = field(default=TRANSPARENT, metadata={"option": _BACKGROUND})

    @property
    def is_cropped(self) -> bool:
        """Whether to crop, which a margin implies."""
        return self.crop or self.margin > 0

    @property
    def colour(self) -> Colour | None:
        """The background in sRGB, or None if it is transparent."""
        if self.background == TRANSPARENT:
            return None
        red, green, blue, *_ = ImageColor.getrgb(self.background)
        return red, green, blue


DEFAULT_CUTOUT = Cutout()
CUTOUT_OPTIONS = dict(Cutout.options())
