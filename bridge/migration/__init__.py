"""Carries everything from one store to another, through the store's seam alone.

1. Both stores are marked as closed, so that no gateway starts on either.
2. Each topic is copied. Every commit also stores how far the copy has got, and where the offsets
   that endpoints refer to have landed. So a crash at any point loses and doubles nothing.
3. The tasks' state is written, with those new offsets. Writing it twice does no harm.
4. One commit opens the target. The source stays closed.
"""

from bridge.migration.migration import Progress, Summary, migrate, preview, reopen

__all__ = ["Progress", "Summary", "migrate", "preview", "reopen"]
