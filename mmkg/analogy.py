"""MarT's two stages, under the name by which the manual knows them."""

import sys

from mmkg.tasks.analogy import mart

sys.modules[f"{__name__}.mart"] = mart
