# Marginal MAP on problems of the UAI competitions. The folder holds mmap/, with each model's .evid
# and .query beside it, and perhaps a published .MMAP. The grids have no truth, only bounds.
#   UAI_FOLDER=path/to/uai-hard harness run configs/marginal-map.yaml
name: marginal-map
seed: 1
replicates: 1
budget: {seconds: 20}
limits: {memory: 4GB, truth_seconds: 10}
problems:
  - {name: mmap, model: "${UAI_FOLDER}/mmap/*.uai", task: marginal-map}
methods:
  - auto
