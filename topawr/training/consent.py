"""Only the person who types the command can agree to an upload, to a tracker, or to running other code.

A `--config_path` may come from a stranger. What it says is judged once it is parsed, so no spelling gets past.
"""

from topawr.support.config import Layer
from topawr.support.errors import TopawrError

# Patterns for the keys.
UPLOAD = r"policy\.push_to_hub"
REMOTE_CODE = r".*\.trust_remote_code"
_PLUG_INS = r".*\.discover_packages_path"
_DESTINATIONS = r"wandb|trackio|env\.server|policy\.(repo_id|private)"


def without_consent(layer: Layer, keys: str = f"{UPLOAD}|{REMOTE_CODE}|{_PLUG_INS}|{_DESTINATIONS}") -> Layer:
    layer = layer.without(keys)
    if "${" in str(layer.without("task|rubric").settings):  # it could copy a token into an address
        raise TopawrError(
            f"--config_path cannot use ${{...}}, as {layer.source} does.",
            "Write the value itself. If the file is your own recipe, give it as recipe=FILE.",
        )
    return layer
