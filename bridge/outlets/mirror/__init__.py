"""The notes mirror."""

from bridge.delivery.kind import Outlet
from bridge.outlets.mirror.kind import MirrorKind
from bridge.outlets.mirror.settings import MirrorSettings, mirrors_of

OUTLET = Outlet(MirrorSettings, MirrorKind, mirrors_of)
