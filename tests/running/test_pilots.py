from harness.estimate import Doubt, Estimate
from harness.running.pilots import with_evidence

DOUBTS = (Doubt("low-ess", "The weights collapsed."),)
BOUNDS = Estimate(lower_bound=1.0, upper_bound=9.0)


def found(log_evidence, error, **more):
    return Estimate(log_evidence=log_evidence, log_evidence_standard_error=error, **more)


def test_a_chain_takes_no_log_evidence_that_is_in_doubt_or_out_of_bounds():
    pooled = with_evidence(Estimate(), [BOUNDS, found(5, 0.1, doubts=DOUBTS), found(0, 0.1)])
    assert (pooled.log_evidence, pooled.lower_bound, pooled.upper_bound) == (None, 1, 9)


def test_a_doubted_log_evidence_gives_way_to_the_best_reliable_one():
    pooled = with_evidence(found(3, 0.01, doubts=DOUBTS), [found(5, 0.3), found(5.1, 0.1)])
    assert (pooled.log_evidence, pooled.log_evidence_standard_error) == (5.1, 0.1)


def test_a_sampler_that_the_exact_log_evidence_refutes_is_doubted():
    count = found(5, 0, lower_bound=5, upper_bound=5, doubts=DOUBTS)
    right, wrong = (with_evidence(found(value, 0.02), [count]) for value in (4.95, 4.8))
    assert (right.log_evidence, wrong.log_evidence) == (5, 5)
    assert right.reliable and wrong.has_doubt("missed-mass")


def test_of_collapsed_runs_the_largest_log_evidence_is_given_with_no_error():
    def collapsed(log_evidence):
        doubts = (Doubt("low-ess", "The weights collapsed."),)
        return Estimate(
            log_evidence=log_evidence, log_evidence_standard_error=0.99, ess=1.0, doubts=doubts
        )

    chain = Estimate(doubts=(Doubt("not-mixed", "The chains did not mix."),))
    for answer in (chain, collapsed(-300.0)):
        found = with_evidence(answer, [collapsed(-308.0), collapsed(-212.0)])
        assert (found.log_evidence, found.log_evidence_standard_error) == (-212.0, None)
        assert "too low" in found.notes[-1]
