# SPDX-License-Identifier: GPL-2.0-or-later
"""The parts of scripts/vm. The guest tests use them too, to build what they add to a guest."""
