// Package manual has only tests, of the pages in docs.
package manual
