"""The pieces that the built-in samplers are made of, for plugins. See docs/own-methods.md."""

from harness.diagnostics.codes import Code
from harness.estimate import Explanation
from harness.kernels.sampling.single_site import gibbs_sweeps
from harness.kernels.sampling.step_plan import step_operations
from harness.kernels.search.simplify import Simplified
from harness.methods.discrete.importance.proposal import NEEDS_DIRECTIONS, Proposal, prior_proposal
from harness.methods.discrete.importance.run import ImportanceRun
from harness.methods.discrete.mcmc.chain import TALLIES, DiscreteChain, conditional_steps
from harness.methods.discrete.mcmc.lanes import Transition
from harness.methods.markov_chain import MarkovChain
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.costs import Cost
from harness.running.method import Guarantee, Method, NewDraws, Run, Trait
from harness.running.portfolio import Candidate, Portfolio

__all__ = [
    "NEEDS_DIRECTIONS",
    "TALLIES",
    "Budget",
    "Candidate",
    "Code",
    "ContinuousProblem",
    "Cost",
    "DiscreteChain",
    "DiscreteProblem",
    "Explanation",
    "Guarantee",
    "ImportanceRun",
    "MarkovChain",
    "Method",
    "NewDraws",
    "Portfolio",
    "Proposal",
    "Run",
    "Simplified",
    "Trait",
    "Transition",
    "conditional_steps",
    "gibbs_sweeps",
    "prior_proposal",
    "step_operations",
]
