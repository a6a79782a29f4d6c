package engine

import "runtime"

// Prefetch starts to bring keys that are about to be used into the processor's
// cache. It changes nothing, and needs no lock.
func (tx *Tx) Prefetch(keys []Key) {
	tables := &tx.engine.unlocked[tx.db]
	for i := range keys {
		if t := tables[keys[i].hash.Stripe()].Load(); t != nil {
			t.PrefetchBucket(keys[i].hash)
		}
	}
	for i := range keys {
		if t := tables[keys[i].hash.Stripe()].Load(); t != nil {
			t.PrefetchRecord(keys[i].hash)
		}
	}
	runtime.KeepAlive(tx.engine) // whose pages stay mapped for as long as it is reachable
}
