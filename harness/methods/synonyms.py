"""The words that textbooks use for our methods. They are suggested, and never taken silently."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

# Words, and the methods that they may mean. The first that suits the problem is suggested.
SYNONYMS = {
    "mcmc markov-chain-monte-carlo": "gibbs",
    "gibbs-sampling gibbs-sampler glauber": "gibbs",
    "blocked-gibbs": "block-gibbs",
    "mh metropolis random-walk rwm": "metropolis-hastings",
    "hmc hamiltonian-monte-carlo": "hamiltonian",
    "mala": "langevin",
    "pt tempering replica-exchange": "parallel-tempering",
    "forward forward-sampling prior-sampling logic-sampling": "ancestral forward-algorithm",
    "rejection-sampling accept-reject": "rejection",
    "lw likelihood-weighting is importance importance-sampling sis": (
        "likelihood-weighting importance sequential-importance"
    ),
    "ais": "annealed-importance sequential-monte-carlo",
    "smc sequential-monte-carlo pf particle-filter sir bootstrap-filter": (
        "particle-filter particle-smoother sequential-monte-carlo annealed-importance"
    ),
    "kf kalman kalman-filter rts": "kalman-filter kalman-smoother",
    "hmm forward-algorithm forward-backward": "forward-algorithm forward-backward exact",
    "bp lbp loopy loopy-bp loopy-belief-propagation sum-product message-passing": (
        "belief-propagation"
    ),
    "max-product max-sum": "belief-propagation",
    "mplp": "dual-decomposition",
    "trw": "tree-reweighted",
    "ep": "expectation-propagation",
    "vi vb variational variational-inference mf mean-field advi": "mean-field pymc-advi",
    "jt junction-tree clique-tree ve variable-elimination elimination enumeration": "exact",
    "viterbi": "exact",
    "ilp ip mip milp integer-programming": "integer-program",
    "lp lp-relaxation linear-programming": "linear-relaxation",
    "sa annealing": "simulated-annealing",
    "icm hill-climbing": "iterated-modes",
    "ml mle": "maximum-likelihood",
    "pl mple": "pseudo-likelihood",
}
MAP_WORDS = ("viterbi", "max-product", "max-sum")  # whose methods give marginals unless told
# Shorter words lie within a typing slip of too many others.
MIN_MISSPELT_LETTERS, MIN_LIKENESS = 5, 0.8


def meant_by(typed: str, names: Sequence[str]) -> list[str]:
    """Return the methods that a word, or one of these names, may stand for: the likeliest first."""
    meanings = {_letters(name): [name] for name in names}
    for words, methods in SYNONYMS.items():
        for word in map(_letters, words.split()):
            meanings[word] = meanings.get(word, []) + methods.split()
    if (word := _letters(typed)) in meanings:
        return meanings[word]
    long_words = [each for each in meanings if len(each) >= MIN_MISSPELT_LETTERS]
    near = get_close_matches(word, long_words, cutoff=MIN_LIKENESS)
    return [method for each in near for method in meanings[each]]


def is_for_map(typed: str) -> bool:
    return _letters(typed) in map(_letters, MAP_WORDS)


def _letters(word: str) -> str:
    return re.sub(r"[\W_]", "", word.casefold())
