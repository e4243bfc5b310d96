nodes:
- {name: arc, cards: [arc-b580, arc-pro-b60]}
- {name: multi, cards: [{model: a100-40gb, count: 3}]}
- {name: dgx, cards: [{model: h100-80gb, mig: true}]}
- {name: agx, cards: [orin-agx]}
