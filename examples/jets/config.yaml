# GarNet as a top tagger, on the jets that make_jets.py writes.
model:
  capacity: 32
  layers:
    - &garnet
      type: garnet
      aggregators: 4
      features: 8
      units: 16
      potential: exp2
      aggregations: mean
      mean_over: capacity
      activation: relu
    - {<<: *garnet, collapse: true}
  outputs:
    is_top: {task: classification, precision: {activations: 12}}

precision: {inputs: 10, activations: 8, weights: 6, tables: 8, shifts: 2, truncate: true}

training:
  seed: 0
  batch_size: 64
  mirror: [0, 1]  # Delta eta and delta phi
  float: {epochs: 120, learning_rate: 0.01, patience: 60}
  quantized: {epochs: 30, learning_rate: 0.002}

hardware: {part: xcvu13p, clock_ns: 5, lanes: 4}

budget: {auc_loss: 0.01}

# The report's working points: keep top jets, and blur the log of each particle's pT share.
trigger: {signal: 1, rejections: [10, 100], noise: [0.05, 0.1, 0.2]}
