# A small relative of garnet-paper. compare_aggregations.py sets the aggregations.
model:
  capacity: 2102
  layers:
    - {type: dense, units: 16, activation: tanh}
    - type: block
      repeat: 3
      concatenate: true
      layers:
        - {type: garnet, aggregators: 4, features: 10, units: 16}
    - {type: dense, units: 16, activation: relu}
  outputs:
    fractions: {task: fractions}
training:
  batch_size: 8
  validation_share: 0.06
  energy_gain: 60
  float: {epochs: 8, learning_rate: 0.004}
