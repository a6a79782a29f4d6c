package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestANodeKeepsMoreOfItsCapFromKeys(t *testing.T) {
	var single, node options
	node.ClusterAddr = "127.0.0.1:7379"
	for capMiB, want := range map[int64][2]int64{0: {0, 0}, 64: {48, 48}, 256: {208, 192}, 768: {720, 656}} {
		assert.Equal(t, want, [2]int64{single.keysShare(capMiB<<20) >> 20, node.keysShare(capMiB<<20) >> 20}, "a cap of %d MiB", capMiB)
	}
}

func TestTheDefaultCapLeavesHeadroomInASmallContainer(t *testing.T) {
	var single, node options
	node.ClusterAddr = "127.0.0.1:7379"
	for sizeMiB, want := range map[int64][2]int64{64: {16, 16}, 128: {80, 32}, 256: {192, 160}, 1024: {768, 768}} {
		assert.Equal(t, want, [2]int64{single.defaultCap(sizeMiB<<20) >> 20, node.defaultCap(sizeMiB<<20) >> 20}, "in %d MiB", sizeMiB)
	}
}

func TestASizeIsReadAsPeopleWriteIt(t *testing.T) {
	for _, text := range []string{"512mb", "512M", "512Mi", "512 MiB", "0.5Gi\r\n", "536870912"} {
		var size byteSize
		assert.NoError(t, size.UnmarshalText([]byte(text)), "%q", text)
		assert.EqualValues(t, 512<<20, size, "%q", text)
	}
	for _, text := range []string{"512", "Mi", "-1gb", "lots"} {
		assert.ErrorContains(t, new(byteSize).UnmarshalText([]byte(text)), "such as 256mb", "%q", text)
	}
}
