package syntax

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParse(t *testing.T) {
	assert.Empty(t, Parse(""))
	assert.Equal(t, []Arg{
		{Name: "key", Type: "key"},
		{Name: "nx-oneof", Type: "oneof", Optional: true, Args: []Arg{
			{Name: "nx", Type: "pure-token", Token: "NX"},
			{Name: "seconds", Type: "string", Token: "EX"},
		}},
		{Name: "field-block", Type: "block", Multiple: true, Args: []Arg{
			{Name: "field", Type: "string"},
			{Name: "value", Type: "string"},
		}},
	}, Parse("key [NX | EX seconds] <field value> ..."))
}
