# One node with four A100s, of which each pair has an NVLink bridge.
nodes:
- {name: gpu, cards: [{model: a100-80gb, count: 4, linkGroupSize: 2}]}
