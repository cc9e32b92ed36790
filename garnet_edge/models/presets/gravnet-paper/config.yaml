# The GravNet model of arXiv:1902.07987: each cell's share of two overlapping showers.
model:
  capacity: 2102
  layers:
    # A cell's energy runs from 1 MeV to tens of GeV, and needs more bits than anything after it.
    - {type: batch_norm, precision: {activations: 20}}
    - type: block
      repeat: 4
      concatenate: true
      layers:
        - {type: exchange, aggregations: mean}
        # The gains on the energy are far larger than the other weights.
        - {type: dense, units: 64, activation: tanh, precision: {weights: 14}}
        - &dense {type: dense, units: 64, activation: tanh}
        - *dense
        - {type: gravnet, neighbours: 40, dimensions: 4, features: 22, units: 48, aggregations: [mean, max]}
        - {type: batch_norm}
    - {type: dense, units: 128, activation: relu}
    - {type: dense, units: 3, activation: relu}
  outputs:
    fractions: {task: fractions}

precision: {inputs: 20, activations: 10, weights: 8, tables: 9}

training:
  seed: 0
  batch_size: 4
  validation_share: 0.06
  remix: true
  energy_gain: 60
  float: {epochs: 40, learning_rate: 0.0006, patience: 60}
  quantized: {epochs: 1, learning_rate: 0.00005}

hardware: {part: xcvu13p, clock_ns: 5, fold: 32}

trigger: {noise_column: 0, noise: [0.01], dead_cells: [0.05]}
