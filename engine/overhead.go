package engine

// Take counts memory that is not a key's against the cap, as it would a new key's.
// It reports false if there is no room for new keys. Give undoes it.
func (m *Memory) Take(bytes int64) bool {
	if m.used.Add(bytes) > m.newKeyLimit {
		m.Give(bytes)
		return false
	}
	return true
}

// Give returns memory that Take has counted.
func (m *Memory) Give(bytes int64) { m.used.Add(-bytes) }
