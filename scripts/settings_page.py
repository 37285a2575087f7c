"""Print docs/settings.md from the settings' own descriptions."""

from napari_coseg.settings import OPTIONS, PRESETS

INTRODUCTION = """# Settings

Give any setting as `--set STAGE.FIELD=VALUE`, as `cosegment(..., set={"stage.field": value})`, in
the widgets, or in a JSON file for `--settings`. Such a file may be partial:

```json
{"mvsgc": {"lam": 30}, "views": {"use": ["texton", "deep"]}}
```

Later sources overrule earlier ones: `--preset`, `--settings`, then `--method`, `--model`,
`--backbone` and `--refine` (short for `masks.method`, `saliency.model`, `views.backbone` and
`refine.method`), then `--set`. `--model` alone also makes the method `network`.
`scripts/settings_page.py` writes this page.
"""


def text(value):
    if isinstance(value, float):
        return f"{value:g}"
    return ",".join(value) if isinstance(value, tuple) else str(value).lower()


def page():
    lines = [INTRODUCTION, "| Setting | Default | Allowed | Meaning |", "|---|---|---|---|"]
    for key, option in OPTIONS.items():
        lines.append(f"| `{key}` | {text(option.default)} | {option.allowed} | {option.help} |")
    lines += ["", "## Presets", "", "| Preset | Differs from the default by |", "|---|---|"]
    for name, preset in PRESETS.items():
        changes = [f"`{k}={text(preset[k])}`" for k, o in OPTIONS.items() if preset[k] != o.default]
        lines += [f"| `{name}` | {', '.join(changes)} |"] * bool(changes)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
