"""The Verilog's timing, in cycles. Cycle 0 is the first of the sample's load."""

from enum import Enum

FIRST_ISSUE = 6
LINK_ISSUE = 2
"""An instruction that reads a link takes this long, even when its word is waiting."""
LOAD_LATENCY = 6
DRAIN = 9
"""From the last issue to the end of computing."""
NW_DISTANCE = 4
"""In instructions, from writing a word of NW to reading it."""
QUEUE_RESERVE = 4
"""A queue calls itself full this many words early."""
PHASES = 8


class Link(Enum):
    """Each has the cycles until a word may be granted, between a sender's grants, and until a word
    that is granted can be used."""

    PENB = False, 0, 0, 5
    PUNB = True, 0, 0, 5
    PEGB = False, 7, 4, 5
    PUGB = True, 9, 8, 7

    def __init__(self, joins_pus: bool, request: int, interval: int, delivery: int):
        self.joins_pus, self.is_bus = joins_pus, interval > 0
        self.request, self.interval, self.delivery = request, interval, delivery
        self.latency = request + delivery
