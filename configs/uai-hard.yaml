# Networks too wide for a junction tree, from the UAI competitions and like them. The folder holds
# mar/ and mpe/, with each model's .evid, .MAR and .PR beside it. toulbar2 needs the `peers` extra.
#   UAI_FOLDER=path/to/uai-hard harness run configs/uai-hard.yaml
name: uai-hard
seed: 1
replicates: 1
budget: {seconds: 20}
limits: {memory: 4GB, truth_seconds: 20}
problems:
  - {name: mar, model: "${UAI_FOLDER}/mar/*.uai"}
  - {name: mpe, model: "${UAI_FOLDER}/mpe/*.uai", task: map}
methods:
  - {method: auto, check: true}
  - {method: belief-propagation, problems: "mar/*"}
  - {method: toulbar2, problems: "mpe/*"}
