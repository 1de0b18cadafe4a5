# The time to read each bnlearn network's gzipped BIF file. Only `seconds` means anything here.
name: speed-reading
replicates: 3
budget: {samples: 4}
limits: {truth_seconds: 20}
problems: [asia, cancer, earthquake, sachs, survey, alarm, barley, child, insurance, mildew, water,
  hailfinder, hepar2, win95pts, andes, diabetes, link, munin1, munin2, munin3, munin4, munin,
  pathfinder, pigs]
methods:
  - {method: "readers.py:ours", label: harness}
  - {method: "readers.py:pgmpy", label: pgmpy}
