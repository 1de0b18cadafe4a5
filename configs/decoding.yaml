# The most probable assignment. On attractive grids the relaxation is tight, so its bound meets the
# value; on spin glasses a gap stays. The report shows the denoised pictures.
name: decoding
seed: 1
replicates: 3
budget: {seconds: 0.5}
problems:
  - {name: attractive, model: ising, size: {grid: [12, 40]}, coupling: 0.6, field: 1, task: map}
  - {name: glass, model: spin-glass, size: {grid: [10, 20]}, field: 0.1, task: map}
  - {name: picture, model: denoising, size: 64, noise: 0.15, task: map}
methods:
  - auto
  - exact
  - integer-program
  - linear-relaxation
  - dual-decomposition
  - belief-propagation
  - simulated-annealing
  - iterated-modes
  - toulbar2
  - dwave-simulated-annealing
