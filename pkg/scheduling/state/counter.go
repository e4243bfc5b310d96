package state

// counter is a multiset. A key whose count reaches 0 is deleted, so len returns the number of distinct keys.
type counter[K comparable] map[K]int

func (c counter[K]) add(key K, delta int) {
	c[key] += delta
	if c[key] == 0 {
		delete(c, key)
	}
}
