"""Choosing, after a validation pass in `fit`, the thresholds and the weights that the run keeps."""

from itertools import islice

from lightning_fair.constraints.keeper import Keeper
from lightning_fair.constraints.merit import merit
from lightning_fair.training.classifier import Classifier
from lightning_fair.training.totals import Totals

# On more validation rows than this, a gap is too steady for a nearby model to meet a limit that this one misses.
MOST_ROWS_FOR_BLENDS = 50_000


def choose(model: Classifier, keeper: Keeper, totals: Totals, threshold_rule: str) -> Totals:
    """Tune and offer the model that `totals` came from, and return the totals of this epoch's best candidate.

    On few rows a gap moves in jumps, so a model that misses a limit often has a neighbour that meets it. Blends
    of its weights with those in training and with the best so far are then tried too.
    """

    def offered(totals: Totals) -> tuple[float, Totals]:
        if threshold_rule != "fixed":
            model.thresholds = totals.retune(model.limits, per_group=threshold_rule == "per_group")
        rank = float(merit(totals.table, model.limits, totals.weighted))
        if model.limits:
            keeper.offer(model, rank, thresholds=model.thresholds, epoch=model.current_epoch)
        return rank, totals

    earlier_best = keeper.best
    candidates = [offered(totals)]
    if model.limits and candidates[0][0] < 0 and totals.table.sum() <= MOST_ROWS_FOR_BLENDS:
        for _ in keeper.load_blends(model, earlier_best):
            model.thresholds, totals = [0.0], model.new_totals()
            batches = model.assess_all(model.trainer.val_dataloaders)  # type: ignore[arg-type]
            for batch in islice(batches, min(model.trainer.num_val_batches[0], MOST_ROWS_FOR_BLENDS)):  # type: ignore[arg-type]
                totals.add(batch)
            totals.sum_ranks()
            candidates.append(offered(totals))
    return max(reversed(candidates), key=lambda candidate: candidate[0])[1]
