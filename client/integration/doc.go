// Package integration tests package client against servers: real ones, in this
// process and outside it, and fakes that misbehave.
//
// These tests are not in package client because "go mod tidy" records what the tests
// of an imported package import. The server's dependencies would then be in the
// go.sum of every program that uses the client.
package integration
