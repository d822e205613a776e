"""The Verilog's timing, in cycles. Cycle 0 is the first of the sample's load."""

from enum import Enum

PIPELINE_STAGES = {
    "AXI_PIPELINE_STAGES": 0,
    "MEM_PIPELINE_STAGES": 1,
    "MEM_PIPELINE_STAGES_COMMON": 1,
    "MEM_PIPELINE_STAGES_OUTPUTS": 2,
    "BUS_PIPELINE_STAGES_PE": 0,
    "BUS_PIPELINE_STAGES_PU": 2,
    "NEIGH_PIPELINE_STAGES_PE": 0,
    "NEIGH_PIPELINE_STAGES_PU": 0,
}
"""The pipeline registers that a build must have for the figures below to hold."""

FIRST_ISSUE = 6
LINK_ISSUE = 2
"""An instruction that reads a link takes this long, even when its word is waiting."""
LOAD_LATENCY = 6
"""From a memory instruction until its word can be used."""
DRAIN = 9
"""From the last issue to the end of computing."""
NW_DISTANCE = 4
"""The fewest instructions from a write of an NW word to a read of it."""
QUEUE_RESERVE = 4
"""A queue reports that it is full this many words early."""
PHASES = 8
"""The bus arbiters rotate their priority, so a run depends on the cycle in which it starts."""


class Link(Enum):
    """The neighbour (NB) and global bus (GB) links, between PEs and between PUs.

    `request` is the number of cycles until a word may be granted the bus, `interval` those between
    two grants to one sender, and `delivery` those until a granted word can be used.
    """

    PENB = False, 0, 0, 5
    PUNB = True, 0, 0, 5
    PEGB = False, 7, 4, 5
    PUGB = True, 9, 8, 7

    def __init__(self, joins_pus: bool, request: int, interval: int, delivery: int):
        self.joins_pus, self.is_bus = joins_pus, interval > 0
        self.request, self.interval, self.delivery = request, interval, delivery
        self.latency = request + delivery
