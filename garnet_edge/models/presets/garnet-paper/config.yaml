# The GarNet model of arXiv:1902.07987: each cell's share of two overlapping showers.
model:
  capacity: 2102
  layers:
    # A cell's energy runs from 1 MeV to tens of GeV, and needs more bits than anything after it.
    - {type: batch_norm, precision: {activations: 16}}
    - type: block
      repeat: 1  # The number of blocks. One has the paper's size.
      layers:
        - {type: exchange, aggregations: mean}
        - {type: dense, units: 32, activation: tanh}
        - type: block
          repeat: 11
          concatenate: true
          layers:
            - {type: garnet, aggregators: 4, features: 20, units: 32, aggregations: [mean, max]}
        - {type: dense, units: 48, activation: relu}
        - {type: batch_norm}
    - {type: dense, units: 3, activation: relu}
  outputs:
    fractions: {task: fractions}

precision: {inputs: 16, activations: 10, weights: 8, tables: 9}

training:
  seed: 0
  batch_size: 8
  validation_share: 0.06
  remix: true
  float: {epochs: 60, learning_rate: 0.002, patience: 60}
  quantized: {epochs: 3, learning_rate: 0.0001}

hardware: {part: xcvu13p, clock_ns: 5, fold: 16}

trigger: {noise_column: 0, noise: [0.01], dead_cells: [0.05]}
