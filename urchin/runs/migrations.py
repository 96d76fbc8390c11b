"""What the settings of an older run folder mean today. The folder itself is never rewritten."""

from typing import Any


def migrate(stored: dict[str, Any], kind: str, version: int) -> dict[str, Any]:
    """The `config` of a run.json of format `version`, as the current format would hold it."""
    if version == 1 and kind == "language" and (settings := stored.get("settings")):
        settings["carry"] = False
        if settings["model"].get("head") == "factored":
            settings["objective"]["loss"] = "exact"  # whatever was asked for
    return stored
