# One node with two 12 GB Arc cards.
nodes:
- {name: arc, cpu: 16, memory: 64Gi, cards: [{model: arc-b580, count: 2}]}
