package interop

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

func TestStatusPageInChromium(t *testing.T) {
	rules, host := filepath.Join(t.TempDir(), "rules.toml"), "127.0.0.1:"+resptest.FreePort(t)
	require.NoError(t, os.WriteFile(rules, []byte("[rules]\n'*' = 'sliding 1 1d'\n'trial:*' = 'sliding 1 1d shadow'\n"), 0o600))
	s := start(t, rlserver, "--http", host, "--requirepass", "hunter2", "--rules", rules, "--dir", t.TempDir(), "--maxmemory", "64mb")
	c := s.dial()
	require.Equal(t, "+OK", c.Do("AUTH hunter2"))

	b := openBrowser(t)
	b.do(chromedp.Navigate("http://default:hunter2@" + host))
	b.awaitText("#state", "Ready")
	b.awaitText("#memory", "of 48 MiB for keys")
	b.awaitText("#memory", "--maxmemory is 64 MiB; the process itself needs 16 MiB")
	b.awaitText("#persistence", "synced in the background")
	b.awaitText("#refused", "Nothing has been refused")

	// Calls that are refused show in the chart and the tables, whatever their keys.
	const markup = `<script>window.broken = true</script><img src=/x onerror="window.broken = true">`
	shownAs := map[string]string{markup: markup, "é\xff\x00\u202eb": `"é\xff\x00\u202eb"`, strings.Repeat("k", 4096): "kkkk"}
	long := "tenant:" + strings.Repeat("0123456789", 9)
	shownAs[long+"a"], shownAs[long+"b"] = long+"a", long+"b"
	for range 2 {
		c.Call("RL.CHECK", "trial:ada")
		for key := range shownAs {
			c.Call("RL.CHECK", key)
		}
	}
	for _, text := range shownAs {
		b.awaitText("#refused", text)
	}
	b.awaitText("#shadow", "trial:ada")
	b.awaitText("#rules", "*\tsliding 1 1d\t5\t0\t5")
	for _, line := range []string{"admitted", "refused", "wouldRefuse"} {
		b.await(`[...document.querySelectorAll(".line.`+line+`")].some(line => line.getBBox().width > 0)`, "true")
	}

	// Each key in the list can be clicked, and any can be typed.
	c.Call("RL.BAN", markup, "1h")
	for i := range len(shownAs) {
		link := fmt.Sprintf(`document.querySelectorAll("#refused a")[%d]`, i)
		b.await(`(`+link+`.click(), document.querySelector("#lookup:has(table) h2 .name")?.textContent === `+link+`.textContent)`, "true")
		b.awaitText("#lookup table", "1 of 1")
	}
	b.await(`(document.querySelector("#search input").select(), document.activeElement.name)`, "key")
	b.do(chromedp.KeyEvent(markup + "\r"))
	b.awaitText("#lookup", "Banned")
	b.await(`window.broken ?? document.querySelector("main script, main img") ?? "harmless"`, "harmless")
	c.Call("RL.UNBAN", markup)
	b.awaitText("#lookup", "Refused")

	require.NoError(t, os.WriteFile(rules, []byte("[rules]\n'*' = 'slidding 1 1d'\n"), 0o600))
	b.awaitText("#problems", "line 2")
	b.awaitText("#state", "Limiting is impaired")

	b.do(chromedp.EmulateViewport(360, 740))
	b.await(fitsThePhone, "true")
	b.await(`[...document.querySelectorAll("#refused a")].filter(a => a.text.startsWith("tenant:") &&
		a.scrollWidth <= a.clientWidth && a.scrollHeight <= a.clientHeight).length`, "2")

	checkPageAskedOnly(t, b, host)

	require.NoError(t, s.Process.Process.Signal(syscall.SIGTERM))
	require.Zero(t, s.ExitCode())
	b.awaitText("#state", "Unreachable")
	checkPageAfterRestart(t, b, host)
}

// checkPageAskedOnly checks that the page has loaded nothing from another host, and that the browser has no complaint.
func checkPageAskedOnly(t *testing.T, b *browser, host string) {
	t.Helper()
	requested, complaints := b.record()
	assert.Empty(t, complaints)
	require.NotEmpty(t, requested)
	for _, address := range requested {
		u, err := url.Parse(address)
		require.NoError(t, err)
		assert.Equal(t, host, u.Host, address)
	}
}

// checkPageAfterRestart starts the server of an open page again. The page must find it by itself.
func checkPageAfterRestart(t *testing.T, b *browser, host string) {
	t.Helper()
	password := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(password, []byte("hunter2\n"), 0o600))
	start(t, rlserver, "--http", host, "--requirepass-file", password)
	b.awaitText("#state", "Ready")
	b.awaitText("#persistence", "Off")

	// It says that the password has changed, and asks no more.
	require.NoError(t, os.WriteFile(password, []byte("another\n"), 0o600))
	b.awaitText("#problems", "The password has changed")
	requested, _ := b.record()
	assert.Never(t, func() bool {
		now, _ := b.record()
		return slices.ContainsFunc(now[len(requested):], func(address string) bool { return strings.Contains(address, ".json") })
	}, 2*time.Second, 100*time.Millisecond)
}

// fitsThePhone is true if nothing sticks out of its card, or makes the page scroll sideways.
const fitsThePhone = `document.documentElement.scrollWidth <= innerWidth &&
	[...document.querySelectorAll("section, td")].every(e => e.scrollWidth <= e.clientWidth)`

func TestAFollowersStatusPageInChromium(t *testing.T) {
	c := startCluster(t, 1)
	leader := c.leader(0)
	follower, other := c.others(leader)[0], c.others(leader)[1]
	client := follower.dial()
	for range 8 {
		client.Do("RL.FIXED login:ada 1 1d")
	}

	b := openBrowser(t)
	b.do(chromedp.EmulateViewport(360, 740), chromedp.Navigate("http://"+follower.httpAddr+"/#key=login:ada"))
	b.awaitText("#refused", "login:ada\n7")
	b.awaitText("#lookup", "fixed 1d")
	b.awaitText("#about", "all 3 nodes")
	b.await(fitsThePhone, "true")

	other.signal(syscall.SIGSTOP)
	b.awaitText("#scope", "These figures lack "+other.peerAddr)
	b.awaitText("#cluster", other.peerAddr+"\ndown")
	b.awaitText("#refused", "login:ada\n7")

	leader.kill()
	b.awaitText("#problems", "Shard 0 has no leader")
	b.awaitText("#decisions", "– a second")
	b.await(fitsThePhone, "true")

	other.signal(syscall.SIGCONT)
	leader.start()
	b.awaitText("#state", "Ready")
	b.await(`document.querySelector("#problems").innerText + document.querySelector("#scope").innerText === ""`, "true")
}
