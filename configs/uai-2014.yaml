# Instances of the UAI 2014 inference competition, each with its .evid, .MAR and .PR beside it.
#   UAI_FOLDER=path/to/instances harness run configs/uai-2014.yaml
name: uai-2014
seed: 1
replicates: 1
budget: {seconds: 10}
limits: {truth_seconds: 30}
problems:
  - model: ${UAI_FOLDER}/*.uai
methods:
  - auto
  - {method: auto, max_table: 4096}
  - belief-propagation
