"""The constants that decide whether a run passes, each with its reason."""

#: All that a pass may leave unjudged, summed over a cut, ``support=``, the core and minor traps.
#: A default run has 4,000 draws, so even a perfect sampler would put only four in it.
MINOR_MASS = 1e-3
#: The share of the draws that may lie outside what was judged. It is ten times their due, because
#: one excursion brings several draws with it.
MINOR_DRAWS = 0.01
#: A region is missed if it has under this part of its due share of the draws.
MISSED_SHARE = 1 / 3
#: A region that the sampler soon leaves must hold this much to count as missed. Chance leaves
#: about 1/ESS beyond each of a run's extremes.
LEAKY_MASS = 0.02
#: A lighter mode counts too if it moves a mean by this many sd, twice the error of an ESS of 400.
LEAKY_SHIFT = 0.1
#: Nats by which a region may be heavier than a quadratic fit or a short path makes it seem.
GUESS_ERROR = 8.0
#: The share of the search's starts that end where no other did estimates the share that would end
#: somewhere new. The search goes on while it is over the first, and no run passes over the second.
FEW_LONE_STARTS, LONE_STARTS = 0.02, 0.2

#: The default ``min_ess`` per chain, and the most that R-hat may be, after Vehtari et al. (2021).
ESS_PER_CHAIN, MAX_R_HAT = 100, 1.01
#: The chance that R-hat fails a healthy run, over all its variables.
R_HAT_LEVEL = 1e-3
#: With fewer draws in a chain, neither R-hat nor an ESS can be estimated.
LEAST_DRAWS = 8
#: The ESS of the slowest direction comes from half the chains, and may be this many times too low.
SLOWEST_ESS_NOISE = 2.5
#: The same for the slowest interaction, which is the worst of very many.
INTERACTION_ESS_NOISE = 5

#: A first draw is suspect if the states no likelier than it hold less mass than this.
SUSPECT_MASS = 1e-6
#: A chain has arrived once the states no likelier than its own hold this much.
ARRIVED_MASS = 0.05
#: Monte Carlo standard errors by which a burn-in may move a mean or a variance.
BURN_IN_ERRORS = 2.0
#: Standard errors between the run's mean and a table's that chance cannot explain, even among
#: thousands of skewed variables.
CLASH_ERRORS = 6.0
#: Standard errors of a surrogate's nodes by which its intervals are widened.
NODE_ERRORS = 3.0

#: Where coupled pairs start from fresh chains, those hold this many draws for each one of the bulk
#: bound, and the chance that a pair differs is multiplied by this. A chain visits a sticky region
#: rarely and at length, so its share of the draws can be well under its mass.
FRESH_DRAWS_PER_BOUND, UNMET_INFLATION = 500, 2

#: The chance that a right step looks wrong at first, over all functions. That costs time only.
STEP_SCREEN_LEVEL = 0.2
#: The chance that fresh runs then confirm it.
STEP_LEVEL = 1e-6
#: The chance that ``compare`` says of any two right samplers that they disagree.
DISAGREEMENT_LEVEL = 1e-3

#: The reference for divergences halves the leapfrog step this often, in each of its looks.
REFERENCE_HALVINGS = (2, 3, 4)
#: A run stalls in a 1% tail where its acceptance is under this share of the usual. At the neck of
#: a funnel it is a fifth or less, often without a divergence, and on sound models 0.6 or more.
STALLED_ACCEPTANCE = 0.4
#: A run that accepts nearly everything turns back at a neck before its acceptance falls so far. So
#: the share is at least the usual acceptance to this power, up to the second figure.
STALLED_POWER, MOST_STALLED_ACCEPTANCE = 5, 0.8
#: Divergences do harm if a tail holds this much more of the mass than of the run's draws.
MISSED_TAIL = 0.01
#: The chances that harmless divergences are convicted, and that they call for a longer reference.
DIVERGENCE_LEVEL, DIVERGENCE_DOUBT = 0.01, 0.2
#: A reference that diverges more often than this may itself be kept from real mass.
REFERENCE_DIVERGENCES = 0.005
#: Independent visits to each 5% tail of the run, without which a reference clears nothing.
LEAST_TAIL_VISITS = 8
