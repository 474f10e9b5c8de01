"""A run's stages, and how they share its budget."""

from typing import Literal, NamedTuple

from training.recipe import Recipe

# levels: DANet. domains: VA, to find the clusters that InVA needs. count: the model itself.
StageName = Literal["levels", "domains", "count"]


class Stage(NamedTuple):
    name: StageName
    end: float  # as a share of the whole budget


def plan(recipe: Recipe) -> list[Stage]:
    """Each early stage takes its share of what the stages before it have left."""
    stages, spent = [], 0.0
    if recipe.architecture.density_levels:
        spent = recipe.levels_stage_share
        stages.append(Stage("levels", spent))
    if recipe.variational and recipe.variational.clusters:
        stages.append(Stage("domains", spent + (1 - spent) * recipe.variational.first_stage_share))
    return [*stages, Stage("count", 1.0)]
