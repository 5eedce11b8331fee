"""Every kind of flaw. A new one is a file with a `Flaw`, and its place in `FLAWS`."""

from topawr.assess.flaws.detour import DETOUR
from topawr.assess.flaws.failed import FAILED
from topawr.assess.flaws.faults import CAMERA, DUPLICATE, JOINTS
from topawr.assess.flaws.idle import IDLE
from topawr.assess.flaws.marked import BAD, CUT
from topawr.assess.flaws.mistake import MISTAKE
from topawr.assess.flaws.regrasp import REGRASP
from topawr.assess.flaws.undone import UNDONE

# A frame with several flaws gets the first one's reason.
FLAWS = (BAD, DUPLICATE, FAILED, CUT, CAMERA, JOINTS, MISTAKE, UNDONE, REGRASP, DETOUR, IDLE)
# The reasons that are not the user's own.
OPTIONAL = tuple(flaw.reason for flaw in FLAWS if flaw not in (BAD, CUT))
