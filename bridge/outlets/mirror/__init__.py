"""The notes mirror."""

from bridge.delivery.kind import Outlet
from bridge.outlets.mirror.forget import holds_notes, remove_notes
from bridge.outlets.mirror.kind import MirrorKind
from bridge.outlets.mirror.settings import MirrorSettings, mirrors_of

OUTLET = Outlet(MirrorSettings, MirrorKind, mirrors_of)

__all__ = ["OUTLET", "holds_notes", "remove_notes"]
