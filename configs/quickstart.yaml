# Classic methods, each with a twentieth of a second, on three Bayesian networks.
name: quickstart
seed: 1
replicates: 20
budget: {seconds: 0.05}
problems:
  # An ordinary diagnosis, scored against pgmpy's exact answer.
  - model: hepar2
    evidence: {jaundice: present, fatigue: present, ascites: present}
  # A trap. `either` is a logical OR, which a chain that changes one variable at a time cannot flip.
  - model: asia
    evidence: {xray: yes, dysp: yes}
  # Too wide for an exact answer, which would need a table of over 10^13 entries. Cases that are
  # simulated from the model still measure each method's error.
  - name: wide
    model: random-network
    size: 400
    states: 3
    parents: 3
    width: 40
    concentration: 0.3
    cases: {simulate: 40, leaves: 1.0}
    truth: none
    replicates: 1
methods:
  - likelihood-weighting
  - {method: rejection, problems: [hepar2, asia]}
  - {method: gibbs, label: gibbs, start: random}
  - belief-propagation
  # The reference MCMC falls into the trap too.
  - {method: pymc, label: pymc, chains: 16, problems: asia}
