package limit

import (
	"slices"

	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/packed"
)

// format2 starts what Save appends. Format 1 starts with a state's ID, which is never zero.
const format2 = 0

// Save appends a Set that is not Short: all of it, or enough to bring up to date
// a copy made at the last Save. The numbers of every state are always written.
// Of a long log, of leases and of tokens, only what has changed is.
func (s *Set) Save(b []byte, whole bool) []byte {
	if b = append(b, format2); s.annex.present {
		b = s.annex.save(appendInts(b, int64(annexID)), whole)
	}
	for i := range s.states {
		st := &s.states[i]
		if st.keepMs == 0 {
			b = appendInts(b, int64(st.storedID()))
		} else {
			b = st.appendKeptID(b)
		}
		b = appendInts(b, st.end, st.count, st.previous, st.mark)
		switch {
		case st.id.kind() == Bucket:
			b = appendInts(b, st.drain.since, st.drain.rate, st.drain.part)
		case st.id.isLockout() && st.count != 0:
			b = appendInts(b, st.cause.first, st.cause.last, st.cause.ofFirst)
		}
		if st.hasLog() {
			b = st.log.save(b, whole)
		}
		var holds []byte
		if st.holds != nil {
			holds = st.holds.save(whole)
		}
		b = codec.AppendBytes(b, holds)
	}
	if s.tokens != nil {
		b = s.tokens.save(appendInts(b, int64(tokensID)), whole)
	}
	return b
}

// Load applies what Save appended, in this format or in format 1.
func (s *Set) Load(saved []byte) error {
	format1 := len(saved) == 0 || saved[0] != format2
	if !format1 {
		saved = saved[1:]
	}
	old, oldTokens, oldAnnex, r := s.states, s.tokens, s.annex, codec.NewReader(saved)
	for s.states, s.tokens, s.annex = nil, nil, (annex{}); r.More(); {
		written := stateID(r.Int())
		stored := written &^ idKept
		if stored == annexID {
			s.annex = oldAnnex
			s.annex.load(r)
			continue
		}
		if stored == tokensID {
			if s.tokens = oldTokens; s.tokens == nil {
				s.tokens = new(tokenTable)
			}
			if err := s.tokens.load(r); err != nil {
				return err
			}
			continue
		}
		var st state
		if i := slices.IndexFunc(old, func(other state) bool { return other.storedID() == stored }); i >= 0 {
			st = old[i]
		}
		st.id, st.calendar = stored.split()
		if st.keepMs = 0; written&idKept != 0 {
			st.keepMs, st.endSkewMs = r.Int(), r.Int()
		}
		if err := st.load(r, format1); err != nil {
			return err
		}
		s.states = append(s.states, st)
	}
	s.outdated = s.needsUpgrade()
	return r.Err()
}

func (st *state) load(r *codec.Reader, format1 bool) error {
	if st.end, st.count, st.previous = r.Int(), r.Int(), r.Int(); !format1 {
		st.mark = r.Int()
	}
	switch {
	case st.id.kind() == Bucket:
		st.drain = drain{r.Int(), r.Int(), r.Int()}
	case st.id.isLockout() && st.count != 0:
		st.cause = span{r.Int(), r.Int(), r.Int()}
	}
	if st.hasLog() {
		st.log.load(r, format1)
	} else {
		st.log = log{}
	}
	return st.loadHolds(r.Bytes())
}

func appendInts(b []byte, ns ...int64) []byte {
	for _, n := range ns {
		b = codec.AppendInt(b, n)
	}
	return b
}

func appendRun(b []byte, r run) []byte {
	return codec.AppendBytes(appendInts(b, r.at, r.before), r.coded)
}

func readRun(r *codec.Reader) run { return run{position{r.Int(), r.Int()}, r.Bytes()} }

func (l *log) save(b []byte, whole bool) []byte {
	b = appendRun(appendInts(b, l.newest.at, l.newest.before, l.total), l.tail)
	if l.long == nil {
		return codec.AppendInt(b, 0)
	}
	return l.long.save(codec.AppendInt(b, int64(l.long.Len())), whole)
}

func (l *log) load(r *codec.Reader, format1 bool) {
	l.newest, l.total = position{r.Int(), r.Int()}, r.Int()
	l.tail = readRun(r)
	l.buf = append(l.buf[:0], l.tail.coded...)
	l.tail.coded = l.buf

	n := int(r.Int())
	if n == 0 {
		l.long = nil
		return
	}
	if l.long == nil {
		l.long = new(chunks)
	}
	if format1 {
		l.long.loadFormat1(r, n)
	} else {
		l.long.load(r, n)
	}
}

// save appends how many chunks have left the back, those that are new, and then the changes to any: its index,
// what was refunded from it, and its contents. Chunks are dropped at the front,
// where the first is also cut down, so that one always counts as changed.
func (c *chunks) save(b []byte, whole bool) []byte {
	n := c.Len()
	popped, added, refunds := c.unsavedPops, min(c.unsaved, n), withoutPopped(c.unsavedRefunds)
	if whole || !c.noting {
		popped, added, refunds = 0, n, c.allRefunds()
	}
	b = appendInts(b, int64(popped), int64(added))
	for i := n - added; i < n; i++ {
		b = appendRun(b, c.At(i).run())
	}
	refunds = append(refunds, chunkRefund{number: c.dropped})
	refunds = slices.DeleteFunc(refunds, func(r chunkRefund) bool { return r.number < c.dropped })
	b = codec.AppendInt(b, int64(len(refunds)))
	for _, r := range refunds {
		i := r.number - c.dropped
		b = appendRun(appendInts(b, int64(i), r.amount), c.At(i).run())
	}
	c.markSaved()
	return b
}

func (c *chunks) load(r *codec.Reader, n int) {
	for range r.Below(c.Len() + 1) {
		c.popBack(nil)
	}
	added := r.Below(n + 1)
	if r.Err() != nil || n-added > c.Len() {
		r.Fail()
		return
	}
	c.dropFront(c.Len() - (n - added))
	for i := 0; i < added && r.Err() == nil; i++ {
		c.push(readRun(r))
	}
	for changes := r.Int(); changes > 0 && r.Err() == nil; changes-- {
		i, amount := r.Below(n), r.Int()
		if c.At(i).set(readRun(r)); amount != 0 {
			c.addRefund(i, amount, nil)
		}
	}
	c.markSaved()
}

func (t *tokenTable) save(b []byte, whole bool) []byte {
	b = appendInts(b, int64(t.secret), t.serial, t.keepUntil, int64(len(t.targets)))
	for _, to := range t.targets {
		b = appendInts(b, int64(to.id|to.calendar), to.rateOrKeep, to.charges)
	}
	return codec.AppendWith(b, func(b []byte) []byte {
		return t.steps.Save(b, whole, func(b []byte) []byte {
			for page := range t.byDigest.Pages() {
				for k, encoded := range t.byDigest.Entries(page) {
					b = appendTokenStep(b, k, encoded)
				}
			}
			return b
		})
	})
}

func appendTokenStep(b []byte, k packed.Key, encoded []byte) []byte {
	return codec.AppendBytes(codec.AppendBytes(b, k[:]), encoded)
}

func (t *tokenTable) load(r *codec.Reader) error {
	t.tokenHeader = tokenHeader{uint64(r.Int()), r.Int(), r.Int(), t.targets[:0]}
	for n := r.Int(); n > 0 && r.Err() == nil; n-- {
		id, calendar := stateID(r.Int()).split()
		t.targets = append(t.targets, target{id, calendar, r.Int(), r.Int()})
	}
	t.sweeps = [Urgencies]tokenSweep{}
	return t.steps.Load(r.Bytes(), func() { t.byDigest = packed.Map{} }, func(r *codec.Reader) {
		k, encoded := r.Bytes(), r.Bytes()
		if len(k) != len(packed.Key{}) {
			r.Fail()
			return
		}
		t.byDigest.Put(packed.Key(k), encoded)
	})
}

func (h hold) appendStep(b []byte, name string) []byte {
	return appendInts(codec.AppendBytes(b, name), h.order, h.cost, h.mark)
}

func (h *holds) save(whole bool) []byte {
	return h.steps.Save(nil, whole, func(b []byte) []byte {
		h.root.walk(func(n *node) { b = n.appendStep(b, n.name) })
		return b
	})
}

func (st *state) loadHolds(saved []byte) error {
	if len(saved) == 0 {
		st.holds = nil
		return nil
	}
	if st.holds == nil {
		st.holds = new(holds)
	}
	h := st.holds
	return h.steps.Load(saved, func() { *h = holds{} }, func(r *codec.Reader) {
		h.put(string(r.Bytes()), hold{r.Int(), r.Int(), r.Int()}, nil)
	})
}
