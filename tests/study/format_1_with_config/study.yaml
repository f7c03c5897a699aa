base: {trainer.max_epochs: 2, data.batch_size: 50}
grid: {radius: [0.1], seed: [0, 1]}
time_epochs: false
