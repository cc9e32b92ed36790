# GravNet for a calorimeter trigger: tell electrons from pions, and regress the energy.
# The sizes are those of hls4ml-gravnet (github.com/morunner/hls4ml-gravnet).
model:
  capacity: 128
  layers:
    - &exchange {type: exchange, aggregations: [mean, min, max]}
    - &dense8 {type: dense, units: 8}  # Linear: with ReLU, so narrow a layer dies in training.
    - &gravnet {type: gravnet, neighbours: 8, dimensions: 4, features: 8, units: 8, metric: l1, potential: exp}
    - &dense16 {type: dense, units: 16, activation: relu}
    - *dense8
    - *exchange
    - {<<: *dense8, name: block_1}
    - *gravnet
    - *dense16
    - *dense8
    - *exchange
    - {<<: *dense8, name: block_2}
    - {<<: *dense16, inputs: [block_1, block_2]}
    - *dense16
    - *dense8
    - *dense8
    - {type: pool, aggregations: mean}
  outputs:
    energy: {task: regression, precision: {activations: 12}}
    is_pion: {task: classification, weight: 0.2, precision: {activations: 12, tables: 10}}

precision: {inputs: 12, activations: 8, weights: 6, tables: 7}

training:
  seed: 0
  batch_size: 64
  mirror: [0, 1]  # x and y
  float: {epochs: 36, learning_rate: 0.005, patience: 20}
  quantized: {epochs: 10, learning_rate: 0.0005, patience: 10}

hardware: {part: xcu55c, clock_ns: 5, lanes: 4}

budget: {auc_loss: 0.01, response_rms_growth: 0.1}

# The report's working points: keep electrons, cut on energy in GeV, and add noise in GeV.
trigger: {signal: 0, rejections: [10, 100], thresholds: [30, 50, 70], noise: [0.02, 0.05, 0.1]}
