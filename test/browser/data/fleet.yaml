nodes:
- {name: arc, cards: [arc-b580, arc-pro-b60]}
- {name: dgx, cpu: 128, memory: 1Ti, cards: [{model: h100-80gb, count: 4, mig: true}]}
- {name: edge, cpu: 6, memory: 7620Mi, cards: [orin-nano]}
- {name: hgx, count: 5, cpu: 128, memory: 1Ti, cards: [{model: a100-80gb, count: 4, linkGroupSize: 2}]}
