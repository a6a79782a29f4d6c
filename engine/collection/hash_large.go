package collection

import (
	"strings"

	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/names"
	"rlserver/engine/internal/undo"
)

type largeHash struct {
	fields     names.Map[hashField]
	lastSerial int64
	valueBytes int
	steps      codec.Steps
}

type hashField struct {
	value  string
	serial int64 // orders the fields; 0 means that there is no such field
}

// NewLargeHash returns an empty hash to load into.
func NewLargeHash() Large { return new(largeHash) }

func (h *largeHash) len() int { return h.fields.Len() }

func (h *largeHash) Size() int { return h.fields.Size() + h.valueBytes + 8*h.len() }

func (h *largeHash) set(field, value []byte, back *undo.Log) (added bool) {
	both := string(field) + string(value) // one allocation
	name := both[:len(field)]
	old, exists := h.fields.Get(name)
	f := hashField{both[len(field):], old.serial}
	if !exists {
		h.lastSerial++
		f.serial = h.lastSerial
	}
	h.replace(name, old, f, back)
	return !exists
}

func (h *largeHash) put(name string, f hashField, back *undo.Log) {
	old, _ := h.fields.Get(name)
	h.replace(name, old, f, back)
}

// replace makes every change to a large hash: adding, setting and deleting a field.
func (h *largeHash) replace(name string, old, f hashField, back *undo.Log) {
	if back != nil {
		// The name may share its allocation with f's value, and must not keep that alive.
		back.Add(func() { h.replace(strings.Clone(name), f, old, nil) })
	}
	h.steps.Note(h.Size(), func(b []byte) []byte { return f.appendStep(b, name) })
	if h.valueBytes += len(f.value) - len(old.value); f.serial == 0 {
		h.fields.Delete(name)
	} else {
		h.fields.Set(name, f)
	}
}

func (f hashField) appendStep(b []byte, name string) []byte {
	return codec.AppendBytes(codec.AppendInt(codec.AppendBytes(b, name), f.serial), f.value)
}

func (h *largeHash) Save(b []byte, whole bool) []byte {
	return h.steps.Save(b, whole, func(b []byte) []byte {
		for name, f := range h.fields.All() {
			b = f.appendStep(b, name)
		}
		return b
	})
}

func (h *largeHash) Load(saved []byte) error {
	return h.steps.Load(saved, func() { *h = largeHash{} }, func(r *codec.Reader) {
		name, serial := string(r.Bytes()), r.Int()
		h.put(name, hashField{string(r.Bytes()), serial}, nil)
		h.lastSerial = max(h.lastSerial, serial)
	})
}
