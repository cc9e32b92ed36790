# GarNet for a calorimeter trigger: tell electrons from pions, and regress the energy.
# The sizes are those of Iiyama et al., arXiv:2008.03601; here each layer also reads its input, and ends in ReLU.
model:
  capacity: 128
  layers:
    - &garnet
      type: garnet
      aggregators: 4
      features: 8
      units: 8
      potential: gaussian
      aggregations: mean
      mean_over: capacity
      activation: relu
    - {<<: *garnet}
    - {<<: *garnet, aggregators: 8, features: 16, units: 16}
    - {type: pool, aggregations: mean, mean_over: capacity}
    - {type: dense, units: 16, activation: relu}
    - {type: dense, units: 8, activation: relu}
  outputs:
    energy: {task: regression, precision: {activations: 12}}
    is_pion: {task: classification, weight: 0.2, precision: {activations: 12, tables: 10}}

precision: {inputs: 12, activations: 8, weights: 6, tables: 7}

training:
  seed: 0
  batch_size: 64
  mirror: [0, 1]  # x and y
  float: {epochs: 70, learning_rate: 0.005, patience: 35}
  quantized: {epochs: 25, learning_rate: 0.0005, patience: 25}

hardware: {part: xcku115, clock_ns: 5, lanes: 8}

budget: {auc_loss: 0.01, response_rms_growth: 0.1}

# The report's working points: keep electrons, cut on energy in GeV, and add noise in GeV.
trigger: {signal: 0, rejections: [10, 100], thresholds: [30, 50, 70], noise: [0.02, 0.05, 0.1]}
