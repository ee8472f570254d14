"""Posterior sampling."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from censreg.design.design import Design
from censreg.errors import ConvergenceError, NotApplicableError, OptionError, require_count
from censreg.laws.from_scipy import FrozenDistribution
from censreg.laws.registry import (
    DensityLaws,
    SampledLaw,
    check_laws,
    sampled_law,
)
from censreg.likelihood.search import usable_complete_cases
from censreg.methods.law_check import check_law, likelihood_estimate
from censreg.methods.options import Options
from censreg.methods.samplers import Gibbs, Marginal
from censreg.methods.whole_likelihood import WholeLikelihood
from censreg.numerics.chains import effective_size, r_hat
from censreg.numerics.factors import Nodes
from censreg.numerics.scaling import require_full_rank
from censreg.results.details import Detail
from censreg.results.estimate import Estimate, Inference
from censreg.results.imputed import ImputedResults
from censreg.results.results import Results
from censreg.typing import Array, Frame

#: Chains have mixed if no R-hat is higher, and the coefficients have this many effective draws.
MOST_R_HAT, LEAST_EFFECTIVE = 1.05, 100


class BayesResults(ImputedResults):
    """A posterior: `params` are its means, `bse` its standard deviations."""

    posterior = Detail[dict[str, Array]]("Every parameter's draws, shaped (chains, draws).")
    diagnostics = Detail[pd.DataFrame]("R-hat and the effective sample size of every parameter.")

    @property
    def draws(self) -> pd.DataFrame:
        """The coefficients' draws from all chains."""
        return pd.DataFrame({name: self.posterior[name].ravel() for name in self.params.index})

    def to_arviz(self) -> Any:
        """The posterior as ArviZ 1 takes it; this needs ArviZ, or its arviz-base package."""
        from arviz_base import from_dict

        # A DataTree reads "/" as a path, so names get the division slash in its place.
        named = {name.replace("/", "\u2215"): draws for name, draws in self.posterior.items()}
        return from_dict({"posterior": named})

    @property
    def pvalues(self) -> pd.Series:
        """Twice the posterior probability of the less likely sign."""
        positive = (self.draws > 0).mean()
        return 2 * np.minimum(positive, 1 - positive)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Equal-tailed credible intervals."""
        ends = self.draws.quantile([alpha / 2, 1 - alpha / 2]).T
        return ends.set_axis(super().conf_int(alpha).columns, axis=1)

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        table = super().to_frame(alpha)
        table = table.drop(columns=table.columns[2:4]).rename(
            columns={"coef": "mean", "std err": "sd"}
        )
        return table.join(self.diagnostics)

    @cached_property
    def imputations(self) -> Array:  # type: ignore[override]
        """Posterior draws of the censored values, shaped (draws, censored covariates, rows)."""
        if "imputations" in self.details:
            return self.details["imputations"]
        joint = self.model.sampler.joint
        draws = np.linalg.solve(
            joint.to_user, [values.ravel() for values in self.posterior.values()]
        ).T
        rng, integrator = (
            np.random.default_rng(self.model.problem.runner.seeds()),
            joint.integrator(),
        )
        return np.array(
            [joint.draw(integrator, params, rng) for params in draws[:: max(1, len(draws) // 100)]]
        )

    def credible_band(self, exog: Frame, alpha: float = 0.05, **options: Any) -> pd.DataFrame:
        """The fitted curve at exact rows, with pointwise intervals and a joint band."""
        design, outcome = self.model.recipe.design(exog, **options), self.model.outcome
        if not design.complete.all():
            raise OptionError("A band is drawn over exact values of X. Mark every row as observed.")
        predictor, nodes = outcome.predictor(design, varying=False), Nodes(np.arange(len(design)))
        draws = np.linalg.solve(self.estimate.scaling.to_user, self.draws.T).T
        eta = np.array([predictor.value(params, nodes) for params in draws])
        centre, spread = eta.mean(axis=0), eta.std(axis=0)
        reach = (
            np.quantile((np.abs(eta - centre) / (spread + 1e-300)).max(axis=1), 1 - alpha) * spread
        )
        pointwise = np.quantile(outcome.mean(eta), [alpha / 2, 1 - alpha / 2], axis=0)
        joint = np.sort(outcome.mean(np.array([centre - reach, centre + reach])), axis=0)
        names = ["mean", "lower", "upper", "joint_lower", "joint_upper"]
        return pd.DataFrame(
            dict(zip(names, [outcome.mean(eta).mean(axis=0), *pointwise, *joint])), design.labels
        )


@dataclass(frozen=True, kw_only=True)
class BayesOptions(Options):
    """Options of ``method="bayes"``.

    Parameters
    ----------
    x_model : str or law, or a list of them
        Any law of ``"mle"``, or ``"dirichlet"``, a `DirichletMixture` or a `DirichletGrid`.
    x_formula : str, optional
        The covariates of the law of X; by default, the terms that hold no X.
    priors : dict, optional
        From a parameter's name to a frozen SciPy distribution, in the data's units.
    n_chains, n_draws : int
        The chains, and the draws kept from each.
    """

    x_model: DensityLaws | SampledLaw = "spline"
    x_formula: str | None = None
    priors: Mapping[str, FrozenDistribution] | None = None
    n_chains: int = 4
    n_draws: int = 1000


class Bayes(WholeLikelihood):
    """Sample the posterior of the outcome model and the law of X."""

    name = "bayes"
    Options = BayesOptions
    options: BayesOptions
    resamples = False
    assumption = "the law of X and the priors are right"

    def check_options(self) -> None:
        require_count("n_chains", self.options.n_chains, 2, 64)
        require_count("n_draws", self.options.n_draws, 100, 100_000)
        self.dirichlet = sampled_law(self.options.x_model)
        if self.dirichlet is None:
            check_laws(self.options.x_model, len(self.design.x), ["dirichlet"])

    def check_data(self) -> None:
        super().check_data()
        self.require_joint_outcomes()

    def results_class(self) -> type[Results]:
        return BayesResults if self.design.x else Results

    def uncensored(self, design: Design, inference: Inference | None) -> Estimate:
        # Priors still apply, so only a formula with no cens() has nothing to sample.
        return (self.estimate if design.x else super().uncensored)(design, inference)

    @cached_property
    def sampler(self) -> Marginal | Gibbs:
        """The sampler, ready at the posterior's mode."""
        design, options = self.design, self.options
        if self.outcome.linear_in_columns:
            require_full_rank(
                np.nan_to_num(design.exog, posinf=0, neginf=0),
                design.scaling.names,
                "In the data",
                "Remove a term.",
            )
        if self.dirichlet is not None:
            return Gibbs(self.outcome, design, self.dirichlet, options.priors)
        return Marginal(self.outcome, design, options.x_model, options.priors)

    def check_inference(self, inference: Inference) -> None:
        if self.design.x and (inference.kind is not None or not inference.modelled):
            raise NotApplicableError(
                "A posterior takes the model at its word, so it cannot honour cov_type, sampling "
                "weights, clusters or strata.",
                instead=["mle", "mi"],
            )

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        assert inference is not None
        sampler, p = self.sampler, self.layout.n_coefficients
        draws, values, table = self._sample(p)
        flat, shapes = (
            draws.reshape(-1, draws.shape[2]),
            slice(p, p + len(sampler.outcome.shape_names)),
        )
        mean, covariance = flat.mean(axis=0), np.atleast_2d(np.cov(flat, rowvar=False))
        estimate = Estimate(self.name, mean[:p], self.layout.units, None, len(design), mean[shapes])
        if isinstance(sampler, Marginal):
            estimate = likelihood_estimate(self.name, sampler.joint, sampler.mode, inference)
            if not design.complete.all():
                check_law(
                    estimate,
                    design,
                    usable_complete_cases(self.outcome, design),
                    inference.sampling,
                )
            estimate = replace(
                estimate, params=mean[:p], shapes=mean[shapes], llf=None, widening=0.0
            )
            estimate.laws["x"] = sampler.joint.fitted_law(mean, covariance, sampler.mode.influence)
        else:
            estimate.facts["Law of X"], estimate.details["imputations"] = (
                sampler.law_name,
                np.concatenate(values),
            )
        estimate.final_covariance = ("posterior", covariance[:p, :p])
        estimate.details |= sampler.outcome.details(mean[shapes]) | {"diagnostics": table}
        estimate.details["posterior"] = dict(
            zip(sampler.names, np.moveaxis(draws @ sampler.to_user.T, 2, 0))
        )
        estimate.facts["Draws"] = f"{draws.shape[0]} chains of {draws.shape[1]:,}"
        estimate.notes.insert(
            0,
            f"Intervals are credible ones. The posterior assumes the {sampler.law_name} law for X, "
            "even beyond the exact values.",
        )
        return estimate

    def _sample(self, p: int) -> tuple[Array, list[Any], pd.DataFrame]:
        sampler, options = copy.copy(self.sampler), self.options
        for thin in sampler.thinning:
            task = partial(sampler.chain, options.n_draws, thin)
            chains = self.problem.runner.replicate(task, options.n_chains, "chains")
            draws = np.array([chain[0] for chain in chains])
            users = draws @ sampler.to_user.T
            table = pd.DataFrame(
                {"R-hat": r_hat(users), "ESS": effective_size(users).astype(int)}, sampler.names
            )
            if (
                table["R-hat"].max() <= MOST_R_HAT
                and table["ESS"].iloc[:p].min() >= LEAST_EFFECTIVE
            ):
                return draws, [chain[1] for chain in chains], table
            sampler.learn(draws)
        raise ConvergenceError(
            f"The chains have not mixed, even when run {thin} times longer: R-hat is "
            f"{table['R-hat'].max():.2f} for {table['R-hat'].idxmax()!r}, and the least effective "
            f"sample size is {table['ESS'].min()}. Raise n_draws, or use a simpler "
            "law or firmer priors."
        )
