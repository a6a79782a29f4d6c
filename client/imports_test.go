package client

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// "go mod tidy" puts in a user's go.sum what these packages import, and also what
// the tests of each of those import. Tests that need a server go in ./integration.
func TestUsersGetNoneOfTheServersDependencies(t *testing.T) {
	linked := listOwnPackages(t, "-deps", ".", "./httplimit")
	require.Contains(t, linked, "rlserver/engine")
	tested := listOwnPackages(t, append([]string{"-deps", "-test"}, linked...)...)
	for _, pkg := range tested {
		assert.NotRegexp(t, `^rlserver/(server|persist|cluster$|internal/(command|service|script))`, pkg)
	}

	modules := goList(t, append([]string{"-deps", "-test", "-f", "{{with .Module}}{{.Path}}{{end}}"}, linked...)...)
	assert.Subset(t, []string{
		"rlserver",
		"github.com/dchest/siphash", "github.com/pelletier/go-toml/v2", "github.com/tidwall/btree",
		"golang.org/x/sys", "golang.org/x/text", "golang.org/x/time",
		"github.com/redis/go-redis/v9", "github.com/cespare/xxhash/v2", "go.uber.org/atomic",
		"github.com/zeebo/xxh3", "github.com/klauspost/cpuid/v2",
		"github.com/stretchr/testify", "go.yaml.in/yaml/v3",
	}, modules)
}

func listOwnPackages(t *testing.T, args ...string) []string {
	t.Helper()
	return goList(t, append([]string{"-f", "{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}"}, args...)...)
}

// goList returns the distinct words that "go list" prints.
func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOPROXY=off"), t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	return slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
}
