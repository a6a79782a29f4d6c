package number

// OneIf returns 1 for true and 0 for false, which is how Redis writes them.
func OneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
