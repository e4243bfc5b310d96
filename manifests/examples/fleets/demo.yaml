# A home lab with one 12 GB Arc card, and a server with two H100s in MIG mode.
nodes:
- {name: arc, cpu: 16, memory: 64Gi, cards: [arc-b580]}
- {name: dgx, cpu: 128, memory: 1Ti, cards: [{model: h100-80gb, count: 2, mig: true}]}
