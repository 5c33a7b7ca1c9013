"""MKGformer and the other backbones, prompts, the cue layer and adapters."""

from mmkg.former.cues import CueLayer
from mmkg.former.model import Former
from mmkg.former.pretrained import load_towers
from mmkg.former.prompts import PromptInput
from mmkg.former.settings import FormerSettings
from mmkg.former.towers import Towers

Shown = PromptInput

__all__ = ["CueLayer", "Former", "FormerSettings", "PromptInput", "Towers", "load_towers"]
