"""Every number that changes which columns are picked, each with its reason."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Here k is the number of picks asked for, and J is the objective: the loss and the ridge."""

    # What a pass brings to the pool.
    shortlist_sizes: tuple[tuple[int, float], ...] = ((64, 2), (114, 1), (512, 0.5))
    """A pass brings the least a + b·k of these. The pool costs k³, so it grows ever more slowly."""
    window_bits: tuple[int, ...] = (5, 8)
    """Windows of 32 and 256 neighbours also send their best, since correlated runs would crowd
    out all else."""
    window_share: float = 0.5
    """Each size of window adds up to this share of the shortlist."""
    depths: tuple[int, ...] = (1, 2, 4, 8)
    """How many shortlists deep a round may look, when near-copies crowd the first."""
    fresh_share: float = 0.25
    """It looks no deeper once distinct new columns make up this share of a shortlist."""
    crowded_share: float = 0.25
    """Unchosen near-copies of each other are thinned out if they exceed this share of the pool."""
    runner_up_share: float = 0.25
    """So much of a shortlist stays for the next round: a pass misses a column that could replace
    a pick, since it resembles that pick."""
    near_copy: float = 0.9
    """A column with a greater r² to a pick goes last: the ridge would reward it for nothing."""
    picks_under_threshold: int = 50
    """With a threshold on quality k is unknown, and the pool is sized for so many more picks."""
    group_shortlists: int = 2
    """A pass brings whole groups, with up to so many shortlists' worth of columns."""
    fewest_groups: int = 4
    """But at least so many, however large, so that there is a choice."""

    # Adding and swapping on the pool.
    growing_passes: int = 3
    """A round adds at least k over this, so that the selection is full after so many passes."""
    quality_for_a_new_pass: float = 0.5
    """After that it stops where its best quality is this share of the best outside the pool."""
    batch_share: float = 0.5
    """Between two fits, the quadratic model adds two columns and this share of the picks."""
    threshold_batch_share: float = 0.125
    """With a threshold it is one and this share, since each is judged by the last fit."""
    quadratic_batches: int = 3
    """Where the loss is quadratic the model is exact, and batches are so many times as large."""
    swap_batches: int = 3
    """A round fits so many batches of swaps at most. The next pass brings better columns."""
    swaps_in_a_batch: int = 60
    """The quadratic model drifts from the loss over more swaps than this."""
    swap_margin: float = 0.05
    """A swap must gain this share of the weakest pick's cost, or noise is traded for noise."""
    widest_swap_margin: float = 0.5
    """That share grows with k up to this."""
    settled_gain: float = 0.5
    """The search ends with a pass that gains less than this share of the weakest pick's cost."""
    fine_picks: int = 50
    """Among more picks each matters less, and the two shares above grow with (k / this)²."""

    # Rounding.
    pool_tolerance: float = 2e-4
    """Fits on the pool stop when a step would gain less than this share of J."""
    tie: float = 2e-5
    """Gains come from float32 cells. Within this share they tie, and the lowest index wins."""
    swap_tie: float = 1e-3
    """The same for a swap's gain, which is a difference and so less exact."""
    group_tie_digits: int = 5
    """The same for the gains of groups, as significant digits."""
    runner_up_tie_digits: int = 7
    """The same for runners-up, as decimals of a share of J."""
    pool_jitter: float = 2e-6
    """This share of the Hessian's diagonal is added to it, or rounding could make it indefinite."""

    # ridge="auto", as a share of the loss's curvature along a standardised column.
    search_ridge: tuple[float, float] = (20, 10)
    """How many clear picks a doubtful one counts as, and the largest share. A large ridge spends
    doubtful picks on averaging out the noise in clear ones, and not on fitting it."""
    least_overlap: float = 0.005
    """A pool whose mean r² is under this, beyond chance, has nothing to average."""
    independent_cost: float = 2
    """There a doubtful pick counts as only so many, which finds more of the weak true columns."""
    model_ridge: tuple[float, float] = (4, 1)
    """The same for the final model, which predicts better with less."""
    forced_ridge: float = 1.0
    """A final logistic or Cox model has this ridge on its forced columns, as a weak prior: a small
    site with no case would get a probability of zero. The search leaves them free."""
    least_forced_ridge: float = 0.1
    """Any other final model has this much, of a sample's weight or of the SVM's ridge. Near-copies,
    or a gene that one class never has, could else take any weight."""
    samples_for_a_free_column: int = 4
    """Forced columns with fewer samples for each are a panel, as are over `most_free_columns`."""
    ample_for_a_free_column: int = 20
    """But not with so many events or samples for each. Then chance costs only a few per cent."""
    panel_easing: float = 16
    """The search divides a panel's ridge by this. Else columns that follow a confounder, such as
    the site, would be picked for what the ridge took from it."""
    enough_to_ease_a_panel: int = 4
    """But only with so many events or samples for each column. With fewer, picks get worse."""
    panel_level: float = 0.05
    """The chance that any column of a panel of noise seems to stand out, and so stays free."""
    panel_shortlist: int = 64
    """A regression looks among so many other columns for effects that are not the panel's noise."""
    most_panel_freedom: float = 0.9
    """A panel may use up this share of the degrees of freedom. One that fitted every sample would
    take over the picks' effects."""
    most_panel_ridge: float = 10
    """The largest share for a panel, whose ridge follows from how much it explains."""
    least_ridge: float = 1e-4
    """So much keeps a perfect fit finite."""
    least_steep_ridge: float = 1e-9
    """The same for a steep loss, where one huge count may have nearly all of the curvature."""
    most_repeats: int = 100
    """Whole sample weights up to this count as repeated rows. A survey's are often larger."""
    clear_level: float = 0.5
    """A pick is clear if noise would be expected to match it in fewer columns than this."""
    strong_margin: float = 2.5
    """It is strong if its χ² is so many times what noise would reach."""
    luck_rounds: int = 10
    """The noise's variance and the clear columns' luck follow from each other, and settle in so
    many rounds."""
    hiding_share: float = 0.2
    """Clear columns that explain more than this share of a number may be hiding others."""

    # Descent: its penalty.
    most_swapped: int = 200
    """solver="auto" swaps up to so many picks. Swaps choose better among few, but cost k³."""
    most_swapped_for_many_classes: int = 500
    """With three or more they go further, since they serve a rare class better."""
    gammas: tuple[float, float] = (1.2, 2.3)
    """MCP's γ far above the gradients that noise reaches, and from there down. Far above there is
    little noise to shrink away, and a shrunk pick would attract the columns that resemble it."""
    descent_ridge: tuple[float, float] = (3, 0.5)
    """As `search_ridge`. Beyond this share, picks are spent on near-copies."""
    descent_model_ridge: tuple[float, float] = (0.5, 1)
    """The same for the model that predicts."""
    ridge_of_noise: tuple[float, float] = (0.125, 16)
    """A regression of a given size may go beyond that, to this part of the ridge that its signal
    asks for, and up to this share. A larger part would shrink many weak effects too far."""
    chance_share: float = 0.25
    """That model's price is at most what noise would reach in this share of k columns."""

    # Descent: its rounds.
    first_round: int = 100
    """The first round aims for so many picks."""
    round_growth: float = 2.5
    """Each later one aims for so many times as many as it starts with."""
    round_fill: float = 0.9
    """This share of the aim is near enough."""
    candidates_of_a_pick: float = 0.7
    fewest_candidates: int = 100
    """A pass brings so many columns, and so many more for each pick of the aim."""
    whole_pool: float = 1.5
    """A matrix of up to so many times the largest pool's columns is taken whole, in one round."""
    price_for_a_new_pass: float = 0.5
    """A round lowers the price to this share of its candidates' median gradient at most. Below
    that, the pool lacks too many of the columns that should enter."""
    least_growth: float = 1.1
    """After a round that grew by less, the next has no such limit."""
    replacement_share: float = 0.25
    """The last round lets in up to this share of k, and then the weakest picks leave."""

    # Descent: the steps of a round.
    first_step: int = 8
    step_growth: float = 1.6
    """The first step admits so many picks, and each later one multiplies them by up to this."""
    scored_step_growth: float = 1.3
    """Cross-validation scores every step, and wants finer ones."""
    candidates_of_a_place: int = 2
    """A step tries so many candidates for each free place, since correlated ones share a place."""
    steepest_price_fall: float = 0.5
    """Its price is at least this share of the largest gradient."""
    path_tolerance: float = 0.15
    final_tolerance: float = 0.08
    """Weights stay where their gradient is off by less than this share of the price, on the way
    and in a model. That is well within their own error."""
    moving_share: float = 0.15
    """Sweeps end when under this share of the picks moved."""
    sweeps_of_a_quadratic: int = 3
    most_quadratics: int = 10
    """A quadratic model of the loss serves so many sweeps, and a fit takes so many at most."""
    unsettled_share: float = 0.04
    """Up to this share of k may enter last, with no sweep after them that could push others out."""
    lopsided_share: float = 0.1
    """If a steep loss's curvature rests on under this share of the samples, picks move together."""
    least_curvature: float = 1e-3
    least_curvature_share: float = 0.01
    """A sample's curvature is at least this share of the mean, and that is at least so much. The
    hinge has none beyond its margin."""

    # Many classes.
    many_classes: int = 5
    """From so many on, logistic selection searches as the SVM does if one of them is rare."""
    rarity: float = 4.0
    """That is, if the largest is so many times as large. Among equals,
    the likelihood picks better."""
    most_free_columns: int = 20
    """With more forced columns, such as a gene panel, an SVM of three or more classes gives them
    the picks' ridge. Free, they would separate each small class by chance."""
    least_kept_of_a_class: int = 200
    """No class is thinned to fewer samples, however many classes there are."""
    most_fitted_noise: float = 0.03
    """More rows are taken if noise makes up more than this share of what the model explains."""

    # Calibration.
    calibration_folds: int = 5
    """The folds repeat the selection. With fewer, they would be too unlike the whole."""
    whole_over_fold: float = 1.08
    """The whole finds more than a fold does, and in simulations needs a slope so much steeper.
    Where the folds also choose the size, their luck makes up for that."""
    most_doubtful_share: float = 0.4
    """Folds are needed once picks that noise could match hold this share of the picks' χ²."""
    most_leverage: float = 0.1
    """They are also needed once the fit uses up more degrees of freedom than this for each row."""
    most_self_influence: float = 0.6
    """After descent, also once a residual of one moves its own row's score by more than this."""
    noise_in_doubtful: float = 0.9
    """Below that share, about so much of the doubtful picks' χ² is noise."""
    slope_prior: float = 5.0
    """A prior deviation of the slope, which keeps it finite when the classes are separated."""
    intercept_prior: float = 10.0
    """The same for intercepts, when a class has no held-out sample."""
    slope_barrier: float = 0.5
    """The weight of a prior on the slope's log, so that scores keep their order without signal."""

    # The SVM.
    linear_search_cost: float = 0.003
    """C="auto" selects at this C or less, which keeps the search from chasing noise."""
    linear_final_cost: float = 0.1
    """The classifier on the picks has few weights, and is more accurate with this C."""
    hinge_z_limit: float = 2.5
    """The search holds z-scores within this. Word counts and expression levels have long tails,
    and the squared hinge would judge such a column by its few largest values."""
    least_support_share: float = 0.01
    """The pool takes at least this share of the samples for support vectors, to stay invertible."""

    # The patent's strategies.
    first_subset_share: float = 0.01
    """The random first subset has at most this share of the columns, as claim 8 says."""
    halvings: int = 4
    """The subset then halves so many times, down to k."""
    largest_subset: int = 1024
    """Larger subsets are left out, since a fit costs the square of their size."""

    # The RBF kernel.
    rbf_search_cost: float = 0.2
    """With a C of 1 the search picks noise after a few columns."""
    rbf_final_cost: float = 3.0
    """The classifier on the picks needs the larger C to follow a curved border."""
    rbf_gamma: float = 4.0
    """γ is this over the number of columns, and at most 1, so that the kernel keeps its reach."""
    rbf_search_rows: int = 2000
    """A pass has work for each pair of rows, so a search looks at a sample of so many."""
    rbf_final_rows: int = 6000
    """The classifier holds a cell for each pair of rows, so it trains on a sample of so many."""
    rbf_series_terms: int = 4
    """So many terms of the Gaussian's series rank columns as the Gaussian does."""
    rbf_z_limit: float = 4.0
    """The series holds only for z-scores within this."""
    rbf_pool: int = 48
    """A pass brings so many columns more than it will add."""
    rbf_rescored: int = 3
    """So many of the series' best are scored exactly."""
    rbf_growth: float = 1.5
    """The selection grows by this factor between passes, as each pick changes what others add."""
    rbf_swap_tries: int = 2
    """Swapping ends when so many of the weakest picks all stay. Trying more found no more."""
    rbf_swap_margin: float = 3.0
    """A swap must gain so many samples' share of J, or a weak true pick is traded for noise."""
    rbf_tie: float = 1e-7
    """Scores come from float32 cells. Within this they tie, and the lowest index wins."""
    rbf_weight_limit: float = 10.0
    """A sample weight counts for at most this many times the `rbf_heavy_rows`-th heaviest. A row
    that held nearly all the weight would shrink every deviation, and the kernel's reach with it."""
    rbf_heavy_rows: int = 10
    """So many rows are enough to give a column's deviation."""

    # Cross-validation.
    max_features: int = 50
    """So many picks are considered by default."""
    max_regression_features: int = 100
    """A number can tell more columns apart than a class can, so regression considers up to this."""
    samples_for_a_feature: int = 5
    """But only where it has so many samples for each."""
    nearly_all: float = 0.8
    """A size is taken to have met its limit at this share of it."""
    share_to_grow: float = 0.5
    """If this share of the default number is chosen, descent looks at larger sizes. Among many weak
    effects, the scores of swaps level off well before their limit."""
    most_rows_to_swap: int = 20_000
    """With more rows it does so at once, since the driver would take too long over swaps."""
    most_open_picks: int = 50_000
    """It looks no further than this."""
    every_size_up_to: int = 50
    """Every number of picks up to this is scored."""
    size_growth: float = 1.1
    """Beyond it sizes grow by this factor, since neighbours score alike."""
    standard_errors: float = 0.25
    """The fewest picks are chosen whose score is within so many standard errors of the best. A
    whole one costs two or three points of R² on new samples."""
    svm_standard_errors: float = 1.0
    """Accuracy moves in steps, so its best size is more often luck."""
    rbf_every_size_up_to: int = 6
    """An RBF fit costs far more, so fewer sizes are scored."""
    rbf_size_growth: float = 1.3
    """And they grow faster."""

    # Stability.
    stability_picks: int = 20
    """Each half picks so many by default. More would raise the cut-off."""
    stability_budget_share: float = 0.6
    """Or fewer, so that the cut-off is at most (1 + this) / 2."""
    stability_passes: int = 2
    """Picks that further passes would bring are too weak to be stable."""
    descent_passes: int = 20
    """Descent needs a pass for each step of its growth."""
    rbf_stability_passes: int = 20
    """The RBF search needs a pass for each step of its growth."""
    stability_shortlist: tuple[int, int] = (16, 2)
    """A half's shortlist is a + b·k, which is short because a hundred share the driver."""
    alike: float = 0.7
    """Features with a greater |r| pool their votes."""
    most_alike: int = 100
    """`stability_of` looks at so many of them for each feature."""
    alike_sample: int = 400
    """So many random columns show how common such pairs are, and how noisy each sample is."""

    # The test for signal, and p-values.
    smallest_batch: int = 8
    """Samples are shuffled within batches of at least so many. Smaller ones are merged."""
    smallest_score_bin: int = 20
    """A batch is cut into bins of at least so many, by the scores of the covariates' model."""
    most_score_bins: int = 10
    """More bins would match the covariates hardly any better."""
    most_depth_terms: int = 4
    """Tests on counts adjust for a curve in log depth with up to so many terms."""
    samples_for_a_depth_term: int = 30
    """But for only one for so many samples, since each costs a degree of freedom."""
    noise_z_limit: float = 4.0
    """A sample's noise is measured on z-scores within this, or one rare variant would decide it."""
    noisier_errors: float = 1.5
    """A column gets a variance of its own if that is so many standard errors above the usual."""
    contrary_share: float = 0.5
    """And if the samples that go against its score have this share of the variance that they would
    have with no effect. Then the noise is on both sides."""
    symmetric_skew: float = 1.0
    """Or if the column's skewness is under this, as a rare variant's or a long tail's is not."""
    residual_z_limit: float = 2.0
    """The test for signal holds the normal scores of a number's residuals within this."""
    checked_columns: int = 20
    """The test for signal checks so many of the best columns for a variance of their own."""
    inference_ridge: float = 1.0
    """Just enough to keep the model finite where its picks separate the classes."""
    replicas: int = 4
    """A second shortlist wants a link in so many parts of the samples, so as many carriers."""
    replicated_shortlist: int = 10
    """Few columns pass that by chance, so it is short."""
    bonferroni_share: float = 0.02
    """The test for signal spends this share of its level on that shortlist's own p-values."""
    tail_bins: int = 16
    """So many bins of a column, and of the residuals, show how heavy their tails are."""

    # Discoveries at a false discovery rate.
    discovery_shortlist: int = 150
    """A pass brings so many columns to add."""
    replacements: int = 800
    """And so many that could replace a pick, shared among the picks."""
    replacements_of_a_pick: tuple[int, int] = (25, 100)
    """But each pick gets at least enough for a credible set, and no more than this."""
    discovery_passes: int = 8
    """Each pass adds up to a shortlist of picks, so more are seldom needed."""
    unlogged_skew: float = 0.5
    """If most candidates have a greater skewness, effects may follow their logarithms."""
    rank_shares: tuple[float, ...] = (0, 0.25, 0.5, 0.75, 1)
    """These scales are then tried, from the values to their normal scores."""
    look_ahead: int = 5
    """The model grows so many picks past the last that passed, in case later ones pass."""
    look_ahead_share: float = 0.3
    """But only as far as picks of noise would explain this share of the variance. On few samples
    they would soon make each other significant."""
    fdr_caution: float = 1.25
    """P-values are held to the target over this. Picks adapt to each other, and at the full target
    simulations land on it or just above."""
    renewal: float = 2.0
    """A pick of noise renews the residuals so many times as much as theory says for least squares.
    Cox's residuals change that much more."""
    collinear: float = 1e-6
    """A column adds nothing if the model leaves less than this share of its sum of squares."""
    settling_rounds: int = 4
    """Picks are dropped and swapped so many times at most. Each time refits for every pick."""
    swap_statistic: float = 0.5
    """A swap must gain so much in χ², or near-copies would be traded for ever."""
    set_likeness: tuple[float, float] = (0.25, 0.7)
    """A credible set holds only columns whose |r| to its pick is beyond chance, since it names one
    signal. That limit is kept within these."""
    set_coverage: float = 0.95
    """Its candidates have this share of those columns' likelihood."""
    set_temperature: float = 2.5
    """Log likelihoods are divided by this, since they take the other picks for certain."""
    largest_set: int = 25
    """There are at most so many candidates, not counting near-copies of the pick."""
    member_share: float = 0.01
    """A candidate stays if it alone stands for the set in this share of the sampler's draws."""
    posterior_places: tuple[int, float] = (10, 1.5)
    """The sampler's models have room for a + b·k columns."""
    posterior_burn_in: int = 30
    """It forgets the picks for so many sweeps."""
    posterior_draws: int = 250
    """And then counts so many, which gives a set's chance to within a few percent."""
    posterior_caution: float = 1.5
    """On real genotypes, sets miss up to so many times as often as the sampler expects."""

    def shortlist_size(self, n_picks: int) -> int:
        return min(base + int(slope * n_picks) for base, slope in self.shortlist_sizes)


SETTINGS = Settings()
