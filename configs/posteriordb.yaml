# Posteriors of posteriordb, with the summaries of its reference draws as the truth. Each is a folder
# that holds the model in PyMC, as model.py, and those summaries, as reference.json.
#   POSTERIORDB_FOLDER=path/to/posteriors harness run configs/posteriordb.yaml
name: posteriordb
seed: 1
replicates: 3
budget: {seconds: 2}
problems:
  - name: eight-schools
    model: ${POSTERIORDB_FOLDER}/eight_schools-eight_schools_noncentered/model.py:model
    reference: ${POSTERIORDB_FOLDER}/eight_schools-eight_schools_noncentered/reference.json
  - name: diamonds
    model: ${POSTERIORDB_FOLDER}/diamonds-diamonds/model.py:model
    reference: ${POSTERIORDB_FOLDER}/diamonds-diamonds/reference.json
  - name: kilpisjarvi
    model: ${POSTERIORDB_FOLDER}/kilpisjarvi_mod-kilpisjarvi/model.py:model
    reference: ${POSTERIORDB_FOLDER}/kilpisjarvi_mod-kilpisjarvi/reference.json
  - name: arK
    model: ${POSTERIORDB_FOLDER}/arK-arK/model.py:model
    reference: ${POSTERIORDB_FOLDER}/arK-arK/reference.json
  - name: garch
    model: ${POSTERIORDB_FOLDER}/garch-garch11/model.py:model
    reference: ${POSTERIORDB_FOLDER}/garch-garch11/reference.json
  - name: gp-regression
    model: ${POSTERIORDB_FOLDER}/gp_pois_regr-gp_regr/model.py:model
    reference: ${POSTERIORDB_FOLDER}/gp_pois_regr-gp_regr/reference.json
  - name: hmm
    model: ${POSTERIORDB_FOLDER}/hmm_example-hmm_example/model.py:model
    reference: ${POSTERIORDB_FOLDER}/hmm_example-hmm_example/reference.json
  - name: gauss-mix
    model: ${POSTERIORDB_FOLDER}/low_dim_gauss_mix-low_dim_gauss_mix/model.py:model
    reference: ${POSTERIORDB_FOLDER}/low_dim_gauss_mix-low_dim_gauss_mix/reference.json
methods:
  - auto
  - {method: nutpie, mass: {grid: [diagonal, low-rank]}}
