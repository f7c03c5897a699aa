"""Where a row may be moved, as users think of it: by column name, and if they wish in the column's own units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from lightning_fair.adversaries.basis import Basis, Limits, OwnUnits, Swaps
from lightning_fair.adversaries.inputs import Inputs, Name
from lightning_fair.errors import InputError, listed, require_between
from lightning_fair.schema import NO_GROUP, CategoricalColumn, Schema, index_of, value_key
from lightning_fair.specs import Describable

#: `[low, high]`. The command line hands a nested null on as the text "None".
Ends = Sequence[float | str | None]


@dataclass
class Region(Describable):
    """Which columns an adversary may move, and how far.

    By default numeric columns move within a ball, and stay in the range seen in training. Categorical ones do not
    move. Where the data has no column names, columns are named by position, from 0.

    >>> Region(by={"income": 2000, "age": 2}, only_up=["age"], whole=["age"], swaps=1).named_columns
    ['income', 'age']

    Args:
        scale: How far each named column's input moves per unit of radius, or a list with one scale per input.
        fixed: Columns that never move, not even along a learned direction.
        default_scale: The scale of the other numeric columns: 1, or 0 once there is `by` or a sensitive subspace.
        group_radius: A radius for each named group, in place of the model's.
        between: A sensitive subspace by name, such as `{relationship: [Husband, Wife]}`. Turning one value
            into another is a move of length 1.41.
        learn_sensitive: Add the directions along which the training rows' groups are best told apart.
        sensitive_scale: How far a row moves in the sensitive subspace per unit of radius.
        by: How far each named column moves in its own units, whatever the radius. It makes the region a box.
        box: Let every column go its whole way at once, where in a ball they share the radius.
        bounds: `[low, high]` for named columns, in their own units, with null for an open end; or one such pair for
            all. Other columns keep to the range seen in training, unless this is false. A row that is outside
            already may stay where it is.
        only_up: Columns that cannot fall.
        only_down: Columns that cannot rise.
        whole: Columns that move by whole numbers, or true for all that held only whole numbers in training.
        swaps: How many categorical columns may take another value, whatever the radius.
        swappable: The columns that `swaps` is about. By default, all that are not fixed. Where the data has no
            column names, each is the list of its 0/1 inputs.
    """

    scale: Mapping[Name, float] | Sequence[float] | None = None
    fixed: Sequence[Name] = ()
    default_scale: float | None = None
    group_radius: Mapping[str | int | bool | None, float] | None = None
    between: Mapping[str, Sequence[str | int | bool | None]] | None = None
    learn_sensitive: bool = False
    sensitive_scale: float = 1.0
    by: Mapping[Name, float] | None = None
    box: bool = False
    bounds: bool | Mapping[Name, Ends] | Ends = True
    only_up: Sequence[Name] = ()
    only_down: Sequence[Name] = ()
    whole: bool | Sequence[Name] = False
    swaps: int = 0
    swappable: Sequence[Name | Sequence[int]] = ()

    def __post_init__(self) -> None:
        for setting in ("fixed", "only_up", "only_down", "whole", "swappable"):
            if not isinstance(names := getattr(self, setting), bool):
                setattr(self, setting, [names] if isinstance(names, Name) else list(names))
        if isinstance(self.scale, int | float):
            raise InputError("scale needs a value per column. For one scale for all, set default_scale.")
        for name, scale in self._named_scales().items():
            require_between(f"The scale of column {name!r}", scale, 0)
        for name, amount in (self.by or {}).items():
            require_between(f"The move of column {name!r}", amount, 0)
        for group, radius in (self.group_radius or {}).items():
            require_between(f"The radius of group {group!r}", radius, 0)
        require_between("default_scale", self.default_scale or 0, 0)
        require_between("sensitive_scale", self.sensitive_scale, 0)
        if self.swaps < 0 or self.swaps % 1:
            raise InputError(f"swaps must be a whole number of columns, from 0, not {self.swaps}.")
        if self.swappable and not self.swaps:
            raise InputError("swappable names columns, but none may be swapped. Set swaps to 1 or more.")
        for name, values in (self.between or {}).items():
            if len({value_key(str(value)) for value in values}) < 2 or isinstance(values, str):
                raise InputError(f"between needs a list of two or more values of {name!r}, not {values!r}.")
        for name, pair in self._named_bounds().items():
            _ends(pair, f"The bounds of column {name!r}")
        self._shared_bounds()

    @property
    def named_columns(self) -> list[str]:
        """Every column that the region names, once each."""
        scaled = self.scale if isinstance(self.scale, Mapping) else ()
        swappable = [name for name in self.swappable if isinstance(name, Name)]
        names = [*scaled, *self.fixed, *(self.between or ()), *self._limited_names(), *swappable]
        return list(dict.fromkeys(map(str, names)))

    def basis(self, width: int, schema: Schema | None = None, learned: Tensor | None = None) -> Basis:
        """Resolve the names. `learned` is what `learn_directions` gave, if `learn_sensitive` is set."""
        if self.learn_sensitive and learned is None:
            raise InputError("learn_sensitive needs training rows: call learn_directions, or fit a RobustModule.")
        inputs = Inputs(width, schema)
        free = self._free_inputs(inputs)
        directions = self._named_directions(inputs) + ([] if learned is None else list(learned.double()))
        subspace = None
        if directions:
            shared = self._free_inputs(inputs, in_subspace=True)
            subspace = _orthonormal(torch.stack(directions) * shared) * shared * self.sensitive_scale
        basis = self._limited(Basis.of(self._scales(inputs) * free, subspace), inputs)
        basis = replace(basis, swaps=self._swaps(inputs, basis, free))
        is_pinned = basis.limits is not None and bool(
            (basis.limits.low == math.inf).logical_and_(basis.limits.high == -math.inf).all()
        )
        if basis.swaps is None and basis.directions is None and (is_pinned or not basis.size):
            raise InputError(
                "The region fixes every column, so nothing can be perturbed. Categorical columns are fixed unless "
                "the region sets swaps; to train without perturbation, set adversary to null."
            )
        return basis

    def learn_directions(self, x: Tensor, group: Tensor, schema: Schema | None = None) -> Tensor:
        """Fit a logistic regression of the group on training rows, and return its `[m, width]` weights."""
        from sklearn.linear_model import LogisticRegression

        known = group != NO_GROUP
        if len(group[known].unique()) < 2:
            raise InputError("learn_sensitive needs training rows from at least two groups.")
        rows = x[known].flatten(1).cpu().double()
        rows = rows * self._free_inputs(Inputs(rows.shape[1], schema), in_subspace=True)
        # A firm penalty spreads the direction over all the proxies, not just the sharpest.
        fit = LogisticRegression(C=100 / len(rows), max_iter=500).fit(rows.numpy(), group[known].cpu().numpy())
        return torch.from_numpy(np.ascontiguousarray(fit.coef_))

    def radii(self, radius: float, group_names: Sequence[str]) -> Tensor:
        """One radius per group id. The last, which id -1 selects, is for rows with no group."""
        radii = torch.full([len(group_names) + 1], radius, dtype=torch.float64)
        for name, own_radius in (self.group_radius or {}).items():
            if (index := index_of(name, group_names)) is None:
                raise InputError(f"The region names an unknown group {name!r}. Groups: {listed(group_names)}.")
            radii[index] = own_radius
        return radii

    def _named_scales(self) -> Mapping[Name, float]:
        if isinstance(self.scale, Mapping):
            return self.scale
        return {} if self.scale is None else dict(enumerate(self.scale))

    def _named_bounds(self) -> Mapping[Name, Ends]:
        return self.bounds if isinstance(self.bounds, Mapping) else {}

    def _shared_bounds(self) -> tuple[float, float] | None:
        return None if isinstance(self.bounds, bool | Mapping) else _ends(self.bounds, "The bounds")

    def _limited_names(self) -> list[Name]:
        whole = () if isinstance(self.whole, bool) else self.whole
        return [*(self.by or ()), *self._named_bounds(), *self.only_up, *self.only_down, *whole]

    def _whole_inputs(self, inputs: Inputs) -> list[int]:
        if not isinstance(self.whole, bool):
            return inputs.numbers(self.whole)
        return [place for place, column in inputs.numeric.items() if self.whole and (column.whole or not inputs.schema)]

    def _free_inputs(self, inputs: Inputs, in_subspace: bool = False) -> Tensor:
        free = torch.ones(inputs.width, dtype=torch.float64)
        for name in self.fixed:
            free[inputs.span(name)] = 0
        if in_subspace:
            # A direction moves many columns at once, and could not stop at the limit of one.
            limited = inputs.numeric if self._shared_bounds() else inputs.numbers(self._limited_names())
            free[[*limited, *self._whole_inputs(inputs)]] = 0
        return free

    def _scales(self, inputs: Inputs) -> Tensor:
        scales = torch.zeros(inputs.width, dtype=torch.float64)
        is_listed = bool(self.between or self.learn_sensitive or self.by)
        scales[list(inputs.numeric)] = float(not is_listed) if self.default_scale is None else self.default_scale
        if not inputs.schema:
            scales[[place for column in self._swappable(inputs) for place in column]] = 0
        if self.scale is None or isinstance(self.scale, Mapping):
            for name, scale in self._named_scales().items():
                span = inputs.span(name)
                # Only a number itself, not the input after it that marks a missing one.
                scales[span.start if span.start in inputs.numeric else span] = scale
        elif len(self.scale) == inputs.width:
            scales = torch.tensor(list(self.scale), dtype=torch.float64)
        else:
            raise InputError(f"The region has {len(self.scale)} scales for {inputs.width} inputs.")
        for place, amount in zip(inputs.numbers(self.by or ()), (self.by or {}).values(), strict=True):
            scales[place] = float(amount > 0)
        return scales

    def _limited(self, basis: Basis, inputs: Inputs) -> Basis:
        columns = torch.arange(inputs.width) if basis.columns is None else basis.columns
        limits = Limits(*self._bounds(basis, inputs)[:, columns])
        amounts = dict(zip(inputs.numbers(self.by or ()), (self.by or {}).values(), strict=True))
        whole = set(self._whole_inputs(inputs))
        own_units = tuple(
            OwnUnits(index, inputs.numeric[place], amounts.get(place), place in whole)
            for index, place in enumerate(columns.tolist())
            if place in amounts or place in whole
        )
        is_bounded = bool((limits.low > -math.inf).any() or (limits.high < math.inf).any())
        if not (is_bounded or own_units or self.box):
            return basis
        scales = torch.ones(inputs.width, dtype=torch.float64) if basis.scales is None else basis.scales
        is_box = self.box or bool(self.by)
        return Basis(inputs.width, columns, scales, basis.directions, is_box, limits if is_bounded else None, own_units)

    def _bounds(self, basis: Basis, inputs: Inputs) -> Tensor:
        """The least and greatest value of every input, `[2, width]`."""
        bounds = np.tile([[-math.inf], [math.inf]], inputs.width)
        named = dict(zip(inputs.numbers(self._named_bounds()), self._named_bounds().values(), strict=True))
        in_subspace = [] if basis.directions is None else basis.directions.any(0).nonzero()[:, 0].tolist()
        shared = self._shared_bounds()
        for place, column in inputs.numeric.items():
            seen = column.seen if self.bounds is not False and place not in in_subspace else ()
            if ends := _ends(named[place], "") if place in named else shared or seen:
                bounds[:, place] = column.to_inputs(np.array(ends))
        # A row below its lower bound may stay where it is, but goes no lower.
        bounds[0, inputs.numbers(self.only_up)] = math.inf
        bounds[1, inputs.numbers(self.only_down)] = -math.inf
        return torch.from_numpy(bounds)

    def _swappable(self, inputs: Inputs) -> list[dict[int, bool]]:
        if self.swaps and not self.swappable and not inputs.schema:
            raise InputError("This data has no column names, so swaps needs swappable: the inputs of each column.")
        features = inputs.schema.features if inputs.schema and self.swaps else ()
        names = self.swappable or [column.name for column in features if isinstance(column, CategoricalColumn)]
        return [inputs.categories(name) for name in names]

    def _swaps(self, inputs: Inputs, basis: Basis, free: Tensor) -> Swaps | None:
        if not self.swaps:
            return None
        # A column that a scale or a subspace blends has no one value to give up.
        is_blended = basis.push(torch.ones(basis.size, dtype=torch.float64)) != 0
        if basis.directions is not None:
            is_blended |= basis.directions.any(0)
        columns = {min(column): column for column in self._swappable(inputs) if free[list(column)].all()}
        whole_columns = [column for column in columns.values() if not is_blended[list(column)].any()]
        if self.swappable and len(whole_columns) < len(columns):
            raise InputError("A column in swappable also has a scale or is in the sensitive subspace. Choose one.")
        if not whole_columns:
            raise InputError(
                "The region sets swaps, but no categorical column is free to be swapped: there is none, or each is "
                "fixed, scaled or in the sensitive subspace."
            )
        return Swaps.among(int(self.swaps), whole_columns)

    def _named_directions(self, inputs: Inputs) -> list[Tensor]:
        directions = []
        for name, values in (self.between or {}).items():
            if inputs.schema is None:
                raise InputError(f"The region names an unknown column {name!r}: this data has no column names.")
            first, *others = (inputs.schema.position(name, str(value)) for value in values)
            for other in others:
                direction = torch.zeros(inputs.width, dtype=torch.float64)
                direction[first], direction[other] = 1, -1
                directions.append(direction)
        return directions


def _ends(pair: Ends, what: str) -> tuple[float, float]:
    try:
        pairs = zip(pair, (-math.inf, math.inf), strict=True)
        low, high = (open_end if end is None or end == "None" else float(end) for end, open_end in pairs)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be [low, high], with null for an open end, not {pair!r}.") from error
    if not low <= high:
        raise InputError(f"{what} are the wrong way round: {low} is not below {high}. Write [low, high].")
    return low, high


def _orthonormal(directions: Tensor) -> Tensor:
    """Orthonormal rows with the same span."""
    _, sizes, axes = torch.linalg.svd(torch.nn.functional.normalize(directions), full_matrices=False)
    return axes[sizes > 1e-6]
