"""How an allowance is divided. Each share is of what is left when its turn comes.

No share decides whether a bound holds, only how tight it is.
"""

from .allowance import Share

# Before anything is measured. These bound nothing, and so take no δ.
TUNING = Share(0, transitions=0.15, seconds=0.15)
TABLE = Share(0, seconds=0.45)
STEP_IDENTITY = Share(0, transitions=0.15, seconds=0.25)

#: Whether the steps are right, and whether the divergences matter. Each has a level of its own.
STEP_TEST = REFERENCE = Share(0, transitions=0.5, seconds=0.5)

#: The rounds make way for the search, where there may be one.
ROUNDS_SECONDS = 0.7
#: Under a budget, pilots find out how the last rounds should spend the rest.
PILOTS = Share(0.12, transitions=0.12)
#: Beside the rounds. Under a budget they still have their last ones to pay for.
SEARCH, SEARCH_IN_BUDGET = Share(0.7), Share(0.2, transitions=0.4)
#: A surrogate on fresh nodes, and built in another way.
REPLICA, ALTERNATIVE = Share(0.1, transitions=0.1), Share(0.1, transitions=0.2)
#: Of a budget, while a surrogate may yet have to be confirmed.
BEFORE_REPLICAS = 0.9

# Of the rounds on one kernel.
SOLVER = Share(0.001)
CLOSED_SET = Share(0.05)
LEAST_LIKELY_START, EVERY_START = Share(0.02, transitions=0.25), Share(0.1, transitions=0.5)
#: The last round on the core, where the verdict goes by it and where it does not.
JUDGED_CORE, OTHER_CORE = Share(0.4, transitions=0.5), Share(0.15, transitions=0.125)

# Of the search. The proof that applies most widely comes last, and takes most.
MISSED_BASIN = Share(0.4)
FROZEN_RUN, CONFINEMENT, CAPACITY, SEPARATION = Share(0.5), Share(0.15), Share(0.1), Share(0.7)

#: Of a budget, for the search on a space that is not listed. The coupling has the rest.
SEARCH_BEFORE_COUPLING = Share(transitions=0.7)
# Of the coupling. Its pilots take these parts of the most that it may spend.
PILOT_CHAINS, PILOT_PAIRS = 0.05, 0.15
#: Of the work that it plans.
MORE_PILOT_PAIRS = 0.05
SLOW_EVENT = Share(0.1, transitions=0.1)
#: A second round is run if the first one's bound outgrew its horizon or its fresh chains.
PAIR_ROUNDS = Share(0.8), Share()
