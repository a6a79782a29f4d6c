package peer

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"
)

// supported is the versions of the peer protocol that this build speaks. They are
// independent of the stored format. A release that changes a call or a stream raises
// newest and keeps the version before it, so that nodes can be upgraded one at a time.
var supported = versions{oldest: 2, newest: 2}

// ErrVersion is returned for a peer that has no protocol version in common with this build.
var ErrVersion = errors.New("the peer runs an incompatible release of rlserver")

// versionHeader is on every request and response, and holds the sender's versions.
const versionHeader = "Rlserver-Protocol"

// versions is an inclusive range. Two ends use the newest version that both speak.
type versions struct{ oldest, newest int }

func (v versions) String() string { return fmt.Sprintf("%d-%d", v.oldest, v.newest) }

// agree returns the version to use with the sender of a header.
func (v versions) agree(header http.Header) (int, error) {
	var theirs versions
	if _, err := fmt.Sscanf(header.Get(versionHeader), "%d-%d", &theirs.oldest, &theirs.newest); err != nil {
		return 0, fmt.Errorf("%w: it gives no protocol version", ErrVersion)
	}
	version := min(v.newest, theirs.newest)
	if version < max(v.oldest, theirs.oldest) {
		return 0, v.mismatch(theirs)
	}
	return version, nil
}

func (v versions) mismatch(theirs versions) error {
	return fmt.Errorf("%w (it speaks protocols %s, and this one %s): stop every node, then start them all on the newer release, with the same directories", ErrVersion, theirs, v)
}

// version1 is the ALPN name of protocol 1, which is not HTTP.
const version1 = "rlserver/1"

// speaksVersion1 reports whether a handshake failed because the peer does not offer HTTP.
func speaksVersion1(err error) bool {
	const noApplicationProtocol = tls.AlertError(120)
	alert, ok := errors.AsType[*net.OpError](err)
	return ok && strings.HasSuffix(alert.Error(), noApplicationProtocol.Error()) // crypto/tls hides the type of a received alert
}

// refuseVersion1 answers the opening line of protocol 1 with a reason, which the caller prints.
func (v versions) refuseVersion1(conn *tls.Conn) {
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	if _, err := bufio.NewReader(conn).ReadSlice('\n'); err == nil {
		_, _ = fmt.Fprintln(conn, versions{1, 1}.mismatch(v))
	}
}
