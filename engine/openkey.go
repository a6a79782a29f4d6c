package engine

import "rlserver/engine/limit"

// An openKey is the limits of a key that a group is deciding on. A group checks
// all its keys before it charges any. They stay open in between, so that each is
// decoded, and the call's token in it is found, once; see BenchmarkBatch/gateway
// in package server.
type openKey struct {
	key    Key
	limits *limit.Set // nil while this is free
	token  limit.TokenCache

	decoded limit.Set
	record  []byte // what decoded refers to: storing another key may move this one's record
}

// maxOpenKeys bounds the buffers that a Tx keeps. Further keys take turns in the last.
const maxOpenKeys = 4

// openLimits returns the limits on k. They are good until the next call.
func (tx *Tx) openLimits(k Key) (*openKey, error) {
	for _, o := range tx.buffers().opened {
		if o.limits != nil && o.key.Equal(k) {
			return o, nil
		}
	}
	o := tx.freeOpenKey()
	s, err := tx.findTyped(k, RateLimit)
	if err != nil {
		return nil, err
	}
	v := s.value()
	o.record = append(o.record[:0], v.bytes...)
	o.key, o.limits = k, tx.limitsOf(s, value{o.record, v.object}, &o.decoded)
	return o, nil
}

// freeOpenKey returns an openKey that is not in use, and closes the last if there is none.
func (tx *Tx) freeOpenKey() *openKey {
	b := tx.buffers()
	for i, o := range b.opened {
		if o.limits == nil || i == maxOpenKeys-1 {
			o.close()
			return o
		}
	}
	b.opened = append(b.opened, new(openKey))
	return b.opened[len(b.opened)-1]
}

// close writes any change to the token into the limits. It does not store them.
func (o *openKey) close() {
	if o.limits != nil {
		o.limits.Flush(&o.token)
		o.key, o.limits = Key{}, nil
	}
}

func (tx *Tx) closeLimits() {
	for _, o := range tx.buffers().opened {
		o.close()
	}
}
